#pragma once

#include "text/tools/tool_set.h"
#include "text/tools/tool_syntax.h"

namespace coppice {

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // A JSON object, unless the model broke off or wrote nonsense.
  bool complete = true;   // False if the reply ended in the middle of it.

  bool operator==(const ToolCall&) const = default;
};

// What follows one opening marker.
struct CallBlock {
  enum class State { kUnfinished, kEnded, kNotACall };

  State state = State::kUnfinished;
  std::vector<ToolCall> calls;    // With no ids. More text can only add to them.
  bool arguments_closed = false;  // Those of the last call.
  size_t size = 0;                // Of its text, once it has ended.
};

// `text` starts after the marker. `tools` give the types of values that are written bare.
CallBlock read_call_block(const ToolSyntax& syntax, const ToolSet& tools, std::string_view text, bool is_whole);

}  // namespace coppice
