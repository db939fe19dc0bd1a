#pragma once

#include <vector>

#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/tables.h"

namespace coppice {

// Whether users' text must never turn into this added token: true of all but runs of white space.
bool is_marker_token(std::string_view content);

// Finds added tokens in text: the leftmost, and of those the longest.
class AddedTokenFinder {
 public:
  struct Segment {
    size_t begin;
    size_t end;
    TokenId id;  // kNoToken for ordinary text, which is never empty.
  };

  // Takes the tokens that are matched after normalising, or else those that are matched before.
  AddedTokenFinder(const TokenizerTables& tables, bool normalized);

  std::vector<Segment> split(const MarkedText& marked) const;

 private:
  struct Entry {
    std::string content;
    TokenId id;
    uint32_t flags;
    bool is_marker;
  };

  const Entry* longest_at(const MarkedText& marked, size_t begin) const;

  std::vector<Entry> entries_;  // Sorted by content, so that those with a common prefix are a range.
};

}  // namespace coppice
