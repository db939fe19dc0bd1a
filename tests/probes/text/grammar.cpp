// probe_grammar < CASES.jsonl
// Each line has a "request", the "markers" of a template, and optionally some "replies" and a number of random "walks".
// For each it prints whether the grammar admits each reply, the calls in it, and what the walks wrote.

#include <iostream>
#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "text/grammar/reply_constraint.h"
#include "text/schema/schema_check.h"
#include "text/tools/call_splitter.h"

namespace coppice {
namespace {

constexpr TokenId kStop = 256;  // Each byte is a token too.
constexpr size_t kLongestWalk = 600;

class Probe {
 public:
  Probe(const grammar::Vocabulary& vocabulary, const Json& json)
      : vocabulary_(vocabulary),
        request_(parse_chat_request(json["request"], "")),
        tools_(request_.tools),
        syntax_(find_tool_syntax(json.value("markers", ""), [](std::string_view /*piece*/) { return false; })) {}

  Json judge(const std::string& reply) const {
    const auto constraint = start();
    size_t admitted = 0;
    while (admitted < reply.size() && is_in_mask(mask_of(*constraint), static_cast<uint8_t>(reply[admitted]))) {
      constraint->accept(static_cast<uint8_t>(reply[admitted++]));
    }
    Json result = {{"text", reply}, {"admitted", admitted == reply.size() && is_in_mask(mask_of(*constraint), kStop)}};
    if (admitted < reply.size()) result["refused_after"] = reply.substr(0, admitted);
    if (request_.tools.is_null()) {
      result["passes"] = passes(reply, request_.schema);
      return result;
    }
    const auto ignore = [](const auto& /*piece*/) {};
    CallSplitter splitter(syntax_, tools_, {ignore, ignore, ignore});
    for (size_t at = 0; at < reply.size(); at += 7) splitter.push_answer(std::string_view(reply).substr(at, 7));
    splitter.finish(false, false);
    result["calls"] = Json::array();
    for (const ToolCall& call : splitter.calls()) {
      result["calls"].push_back({{"name", call.name},
                                 {"arguments", call.arguments},
                                 {"complete", call.complete},
                                 {"passes", passes(call.arguments, tools_.parameters(0))}});
    }
    return result;
  }

  // Prefers the bytes that end things, so that most walks do end.
  Json walk(std::mt19937& random) const {
    const auto constraint = start();
    std::string text;
    while (text.size() < kLongestWalk) {
      const auto mask = mask_of(*constraint);
      std::vector<double> weights(kStop + 1);
      for (TokenId token = 0; token <= kStop; ++token) {
        const bool ends = token == kStop || std::string_view("\"'}]),:<>").find(token) != std::string_view::npos;
        weights[token] = !is_in_mask(mask, token) ? 0 : ends ? 300 : token > ' ' && token < 127 ? 10 : 1;
      }
      if (std::ranges::max(weights) == 0) return {{"text", text}, {"stuck", true}};
      const TokenId token = std::discrete_distribution<TokenId>(weights.begin(), weights.end())(random);
      if (token == kStop) return judge(text);
      constraint->accept(token);
      text += static_cast<char>(token);
    }
    return {{"text", text}};
  }

 private:
  std::unique_ptr<TokenConstraint> start() const {
    const ToolSet* tools = request_.tools.is_null() ? nullptr : &tools_;
    return grammar::constrain_reply(vocabulary_, {request_, tools, syntax_, markers_, ThoughtState::kClosed});
  }

  static std::span<const uint32_t> mask_of(TokenConstraint& constraint) {
    if (!constraint.is_ready({})) constraint.prepare();
    return constraint.mask({});
  }

  static bool passes(const std::string& text, const Json& schema) {
    try {
      if (!schema.is_null()) check_value("it", text, schema);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  const grammar::Vocabulary& vocabulary_;
  ChatRequest request_;
  ToolSet tools_;
  ToolSyntax syntax_;
  ThoughtMarkers markers_;
};

}  // namespace
}  // namespace coppice

int main() {
  using coppice::Json;
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  std::vector<std::string_view> pieces(coppice::kStop + 1);
  for (int byte = 0; byte < 256; ++byte) pieces[byte] = std::string_view(bytes).substr(byte, 1);
  const coppice::grammar::Vocabulary vocabulary(pieces, {coppice::kStop});
  std::mt19937 random(1);
  for (std::string line; std::getline(std::cin, line);) {
    Json result = {{"replies", Json::array()}, {"walks", Json::array()}};
    try {
      const Json json = Json::parse(line);
      const coppice::Probe probe(vocabulary, json);
      for (const Json& reply : json.value("replies", Json())) result["replies"].push_back(probe.judge(reply));
      for (int i = 0; i < json.value("walks", 0); ++i) result["walks"].push_back(probe.walk(random));
    } catch (const std::exception& error) {
      result["error"] = error.what();
    }
    std::cout << coppice::json_text(result) << '\n';
  }
}
