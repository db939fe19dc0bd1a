#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/harmony.h"
#include "text/thoughts.h"
#include "text/tokenizer.h"
#include "text/tools/call_markers.h"

namespace coppice {

// Whether a token's bytes belong in a reply's text.
bool is_shown(const Tokenizer& tokenizer, TokenId token, const ThoughtMarkers& markers,
              const std::vector<std::string>& markup);

// Turns a reply's tokens into its thought and answer as they arrive. Special tokens are left out, but for those that
// spell the markers or are `markup`, and bytes that cannot be UTF-8 become U+FFFD. The text does not depend on how
// tokens divide it.
class ReplyText {
 public:
  // Stop strings are sought in the answer alone, outside its calls. One that is empty or not UTF-8 is kInvalidArgument.
  ReplyText(const Tokenizer& tokenizer, std::vector<std::string> stop_strings, const ThoughtMarkers& markers = {},
            ThoughtState start = ThoughtState::kUndecided, std::vector<std::string> markup = {},
            CallMarkers calls = {});

  // Returns the text that has become final, always valid UTF-8. Part of a character, and whatever could begin a marker
  // or a stop string, is held back.
  ReplyPiece push(TokenId token);
  // Whether a stop string has appeared. Neither it nor anything after it is returned.
  bool stopped() const { return stopped_; }
  const std::string& stop_string() const { return stop_string_; }
  // Whether the model has ended its final message as it ends the others, rather than with a stop token.
  bool is_over() const { return channels_ && channels_->is_over(); }
  bool in_thought() const { return channels_ ? channels_->in_thought() : splitter_.in_thought(); }
  // Ends the reply and returns what was held back.
  ReplyPiece finish();

 private:
  ReplyPiece split(std::string_view text) { return channels_ ? channels_->push(text) : splitter_.push(text); }
  void add_byte(char byte, std::string& characters);
  bool ends_with_stop_string();
  std::string pass_stop_strings(std::string_view answer);

  Tokenizer tokenizer_;
  std::vector<std::string> stop_strings_;
  ThoughtMarkers markers_;
  std::vector<std::string> markup_;
  CallMarkers calls_;
  ThoughtSplitter splitter_;
  std::optional<harmony::ChannelSplitter> channels_;  // If set, it does the splitting.
  std::string partial_;                               // The first bytes of a character.
  std::string held_;                                  // Whole characters of the answer, not yet returned.
  std::string recent_;                                // The end of the answer, if there are stop strings.
  bool in_call_ = false;
  bool stopped_ = false;
  std::string stop_string_;
};

}  // namespace coppice
