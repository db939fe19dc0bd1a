#pragma once

#include <string>
#include <string_view>

#include "text/prompt_text.h"

namespace coppice {

// What a model writes around a thought. Both are empty for a model that does not think.
struct ThoughtMarkers {
  std::string open;
  std::string close;
  bool channels = false;  // In place of those, it puts thought and answer on Harmony's channels.
};

// Where a prompt leaves the model. Only the template's markup counts, never a marker in a user's text.
enum class ThoughtState {
  kUndecided,  // It may open a thought.
  kOpen,       // The reply starts inside one.
  kClosed,     // The template has written a whole one, which is how thinking is turned off.
  kInAnswer,   // With channels: the header of the final message has been written.
};
ThoughtState thought_state_after(const PromptText& prompt, const ThoughtMarkers& markers);

struct ReplyPiece {
  std::string thought;
  std::string answer;

  bool operator==(const ReplyPiece&) const = default;
};

// Separates a reply's thought from its answer as the text arrives. How the text is cut into pieces changes nothing.
//
// A reply has at most one thought, and starts with it: a marker anywhere else is text. White space around the thought,
// and line breaks before the answer that follows it, are framing. A reply without a thought is passed on unchanged.
class ThoughtSplitter {
 public:
  explicit ThoughtSplitter(ThoughtMarkers markers = {}, ThoughtState start = ThoughtState::kUndecided);

  // Returns what has become final. Whatever could still turn out to be a marker or framing is held back.
  ReplyPiece push(std::string_view text);
  // Ends the reply and returns what was held back. A thought that was never closed stays a thought.
  ReplyPiece finish();

  bool in_thought() const { return in_thought_; }

 private:
  bool read_opening();
  bool read_thought(std::string& thought);

  ThoughtMarkers markers_;
  bool at_start_;  // An opening marker may yet come.
  bool in_thought_;
  bool in_framing_;  // Nothing but white space has followed the last marker.
  std::string held_;
};

}  // namespace coppice
