#pragma once

#include <gmock/gmock.h>

#include "base/error.h"
#include "text/grammar/reply_constraint.h"

namespace coppice {

inline ToolSyntax syntax_of(std::string_view chat_template) {
  return find_tool_syntax(chat_template, [](std::string_view /*piece*/) { return false; });
}

inline const ToolSyntax kHermes = syntax_of("<tool_call>");
inline const ToolSyntax kQwenXml = syntax_of("<tool_call><function=");
inline const ToolSyntax kGemma = syntax_of("<|tool_call>");
inline const ToolSyntax kLfm = syntax_of("<|tool_call_start|>");
inline const ToolSyntax kGranite = syntax_of("<|tool_call|>");
inline const ToolSyntax kMistral = syntax_of("[TOOL_CALLS][ARGS]");
inline const ToolSyntax kBare = syntax_of("");

// Constrains replies to `request_`. Each byte is a token, kStop ends the reply, and any `words` follow it.
class ByteGrammar : public testing::Test {
 protected:
  static constexpr TokenId kStop = 256;

  explicit ByteGrammar(const std::vector<std::string>& words = {}) : pieces_(kStop + 1) {
    for (int byte = 0; byte < kStop; ++byte) pieces_[byte] = std::string(1, static_cast<char>(byte));
    pieces_.insert(pieces_.end(), words.begin(), words.end());
    vocabulary_.emplace(std::vector<std::string_view>(pieces_.begin(), pieces_.end()), std::vector{kStop});
  }

  std::unique_ptr<TokenConstraint> constraint(const ToolSyntax& syntax = kHermes) {
    const ToolSet* tools = request_.tools.is_null() ? nullptr : &tools_.emplace(request_.tools);
    return grammar::constrain_reply(*vocabulary_, {request_, tools, syntax, markers_, thought_});
  }

  // As the engine asks.
  static bool allows(TokenConstraint& rules, TokenId token) {
    if (!rules.is_ready({})) rules.prepare();
    return is_in_mask(rules.mask({}), token);
  }

  static bool feed(TokenConstraint& rules, std::string_view text) {
    for (const unsigned char byte : text) {
      if (!allows(rules, byte)) return false;
      rules.accept(byte);
    }
    return true;
  }

  bool admits(const ToolSyntax& syntax, std::string_view reply) {
    const auto rules = constraint(syntax);
    return feed(*rules, reply) && allows(*rules, kStop);
  }
  bool admits(std::string_view reply) { return admits(kHermes, reply); }

  std::string refusal_of(std::string_view reply = "") {
    try {
      return admits(reply) ? "admitted" : "forbidden";
    } catch (const Error& error) {
      return error.what();
    }
  }

  std::vector<std::string> pieces_;
  std::optional<grammar::Vocabulary> vocabulary_;
  ChatRequest request_;
  std::optional<ToolSet> tools_;
  ThoughtMarkers markers_ = {"<think>", "</think>"};
  ThoughtState thought_ = ThoughtState::kClosed;
};

}  // namespace coppice
