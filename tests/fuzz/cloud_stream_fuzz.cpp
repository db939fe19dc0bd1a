// The input is the body of a cloud service's response. The pieces that are passed on must add up to the turn.

#include <cstdlib>

#include "api/cloud_stream.h"
#include "base/error.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string text;
  std::vector<std::string> arguments;
  coppice::ReplyControls controls;
  controls.on_text = [&](std::string_view piece) { text += piece; };
  controls.on_call = [&](const coppice::CallPiece& piece) {
    if (!piece.id.empty()) arguments.emplace_back();
    if (piece.index + 1 != std::ssize(arguments)) std::abort();
    arguments.back() += piece.arguments;
  };
  try {
    coppice::CloudStream stream("input", controls);
    stream.push({reinterpret_cast<const char*>(data), size});
    const coppice::ChatTurn turn = stream.finish();
    if (turn.reply.text != text || turn.calls.size() != arguments.size()) std::abort();
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (turn.calls[i].arguments != arguments[i]) std::abort();
    }
  } catch (const coppice::Error&) {
    return 0;
  }
  return 0;
}
