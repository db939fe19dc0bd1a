// The input is a model's reply. In every syntax, it must give the same calls whole as a byte at a time.

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "text/tools/call_splitter.h"

namespace coppice {
namespace {

std::string calls_in(std::string_view markers, std::string_view reply, size_t piece_size) {
  static const Json kTools = Json::parse(R"([{"function": {"name": "f", "parameters": {
      "properties": {"s": {"type": "string"}, "n": {"type": "integer"}, "a:b": {"enum": ["x", null]}},
      "anyOf": [{"required": ["s"]}, {"required": ["n"]}]}}}])");
  static const ToolSet kToolSet(kTools);
  const ToolSyntax syntax = find_tool_syntax(markers, [](std::string_view /*piece*/) { return false; });
  const auto ignore = [](const auto& /*piece*/) {};
  CallSplitter splitter(syntax, kToolSet, {ignore, ignore, ignore});
  for (size_t at = 0; at < reply.size(); at += piece_size) splitter.push_answer(reply.substr(at, piece_size));
  splitter.finish(false, false);
  std::string calls;
  for (const ToolCall& call : splitter.calls()) calls += call.name + call.arguments + (call.complete ? "." : "?");
  return calls;
}

}  // namespace
}  // namespace coppice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view reply(reinterpret_cast<const char*>(data), size);
  for (const char* markers : {"<tool_call>", "<tool_call><function=", "<|tool_call>", "<|tool_call_start|>",
                              "<|tool_call|>", "[TOOL_CALLS][ARGS]", ""}) {
    if (coppice::calls_in(markers, reply, 1) != coppice::calls_in(markers, reply, size + 1)) std::abort();
  }
  return 0;
}
