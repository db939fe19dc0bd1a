#pragma once

#include <filesystem>

#include "base/json.h"
#include "text/tokenizer/pattern.h"

namespace coppice::server {

// Looks for a phrase in saved chats, in upper or lower case.
class ChatSearch {
 public:
  static constexpr size_t kMaxPhraseBytes = 500;

  // Throws kInvalidArgument if it is empty, too long or not UTF-8.
  explicit ChatSearch(std::string_view phrase);

  // The first match in the chat's title or messages, as three texts: a little before it, itself and a little after.
  // Null if there is none.
  Json find_in_file(const std::filesystem::path& path) const;

 private:
  Json find_in_text(std::string_view text) const;

  SplitPattern pattern_;
};

}  // namespace coppice::server
