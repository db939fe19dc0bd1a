#pragma once

#include <string_view>
#include <vector>

#include "text/tokenizer/tables.h"

namespace coppice {

// Merges a word's symbols in order of rank, in O(n log n): some tokenizers treat the whole text as one word.
// It keeps its scratch space from word to word, so each thread needs its own.
class WordMerger {
 public:
  explicit WordMerger(const BpeTables& tables) : tables_(tables) {}

  // Appends the word's tokens to `ids`.
  void encode(std::string_view word, std::vector<TokenId>& ids);

 private:
  struct Symbol {
    TokenId id;  // kNoToken once merged into its left neighbour.
    int32_t previous;
    int32_t next;
  };
  struct Candidate {
    uint32_t rank;
    int32_t left;
    TokenId result;
    bool operator>(const Candidate& other) const { return rank != other.rank ? rank > other.rank : left > other.left; }
  };

  void add_symbol(TokenId id);
  void add_characters(std::string_view word);
  const Merge* find_merge(int32_t left) const;
  void offer_merge(int32_t left);
  void merge_all();

  const BpeTables& tables_;
  std::vector<Symbol> symbols_;  // A linked list that ends in -1 both ways.
  std::vector<Candidate> heap_;
};

}  // namespace coppice
