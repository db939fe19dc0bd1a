#pragma once

#include <functional>

#include "text/tools/call_block.h"
#include "text/tools/call_markers.h"

namespace coppice {

// More of one call. Its first piece has the id and the name.
struct CallPiece {
  int index = 0;
  std::string_view id;
  std::string_view name;
  std::string_view arguments;
};

CallMarkers call_markers(const ToolSyntax& syntax, const ToolSet& tools);

// Separates a reply's tool calls from its thought and its answer as they arrive. How the text is cut into pieces
// changes nothing, and nothing that has been passed on is ever taken back. White space around calls is framing.
class CallSplitter {
 public:
  struct Sink {
    std::function<void(std::string_view)> thought;
    std::function<void(std::string_view)> text;
    std::function<void(const CallPiece&)> call;
  };

  // The syntax and the tools must outlive it.
  CallSplitter(const ToolSyntax& syntax, const ToolSet& tools, Sink sink);

  void push_thought(std::string_view text);
  void push_answer(std::string_view text);
  // Calls at the end of a thought that was never closed count as calls. A call that was `cut` stays as it is.
  void finish(bool in_thought, bool cut);

  const std::vector<ToolCall>& calls() const { return calls_; }

 private:
  struct Opening {
    size_t at;        // Of the first marker, or of what could become one.
    size_t size = 0;  // 0 unless it is whole.
  };

  Opening find_opening(std::string_view text) const;
  size_t marker_size(const Opening& opening) const { return syntax_.openers.empty() ? 0 : opening.size; }
  void read_answer(bool is_whole, bool cut);
  void pass_text(size_t size);
  void pass_calls(const CallBlock& block);
  size_t start_of_final_calls() const;

  const ToolSyntax& syntax_;
  const ToolSet& tools_;
  Sink sink_;
  std::vector<std::string> openings_;
  std::string thought_;  // Both not yet passed on.
  std::string answer_;
  std::string space_;  // Which comes before `answer_`.
  bool has_text_ = false;
  size_t read_size_ = 0;   // Of `answer_`, when its block was last read.
  size_t first_call_ = 0;  // Of that block.
  std::vector<ToolCall> calls_;
};

}  // namespace coppice
