// The input is a Harmony reply, in which bytes 1 to 5 stand for the control tokens. It must give the same thought,
// answer and calls however its text is cut.

#include <array>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "text/harmony.h"
#include "text/tools/call_splitter.h"

namespace coppice {
namespace {

std::string parts_of(std::string_view reply, size_t piece_size) {
  constexpr std::string_view kStandIns = "\1\2\3\4\5";
  constexpr std::array kControls = {harmony::kStart, harmony::kChannel, harmony::kConstrain, harmony::kMessage,
                                    harmony::kEnd};
  static const Json kTools = Json::parse(R"([{"function": {"name": "f"}}, {"function": {"name": "f g"}}])");
  static const ToolSet kToolSet(kTools);
  const ToolSyntax syntax =
      find_tool_syntax("<|channel|><|message|>", [](std::string_view /*piece*/) { return false; });
  std::string thought;
  const auto ignore = [](const auto& /*piece*/) {};
  CallSplitter calls(syntax, kToolSet, {ignore, ignore, ignore});
  harmony::ChannelSplitter channels(ThoughtState::kUndecided);
  std::string answer;
  while (!reply.empty()) {
    const size_t size = std::min({reply.find_first_of(kStandIns), piece_size, reply.size()});
    const ReplyPiece piece =
        size == 0 ? channels.push_control(kControls.at(reply[0] - 1)) : channels.push(reply.substr(0, size));
    thought += piece.thought;
    answer += piece.answer;
    calls.push_answer(piece.answer);
    reply.remove_prefix(std::max<size_t>(size, 1));
  }
  calls.finish(channels.in_thought(), false);
  for (const ToolCall& call : calls.calls()) answer += call.name + call.arguments + (call.complete ? "." : "?");
  return thought + '\1' + answer;
}

}  // namespace
}  // namespace coppice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view reply(reinterpret_cast<const char*>(data), size);
  if (coppice::parts_of(reply, 1) != coppice::parts_of(reply, size + 1)) std::abort();
  return 0;
}
