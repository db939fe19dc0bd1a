#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace coppice {

// Turns a reply's tokens into text as they arrive. Special tokens are left out, and bytes that cannot be UTF-8 become
// U+FFFD. The text does not depend on how tokens divide it.
class ReplyText {
 public:
  // An empty stop string, or one that is not UTF-8, is kInvalidArgument.
  ReplyText(const Tokenizer& tokenizer, std::vector<std::string> stop_strings);

  // Returns the text that has become final, always valid UTF-8. Part of a character, and whatever could begin a stop
  // string, is held back.
  std::string push(TokenId token);
  // Whether a stop string has appeared. Neither it nor anything after it is returned.
  bool stopped() const { return stopped_; }
  // Ends the reply and returns what was held back.
  std::string finish();

 private:
  void add_byte(char byte);
  void add_character(std::string_view character);

  Tokenizer tokenizer_;
  std::vector<std::string> stop_strings_;
  std::string partial_;  // The first bytes of a character.
  std::string held_;     // Whole characters not yet returned.
  bool stopped_ = false;
};

}  // namespace coppice
