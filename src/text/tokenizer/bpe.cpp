#include "text/tokenizer/bpe.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "text/tokenizer/unicode.h"

namespace coppice {

void WordMerger::encode(std::string_view word, std::vector<TokenId>& ids) {
  if (const TokenId id = tables_.whole_word_id(word); id != kNoToken) {
    ids.push_back(id);
    return;
  }
  symbols_.clear();
  add_characters(word);
  if (symbols_.empty()) return;
  symbols_.back().next = -1;
  merge_all();
  for (int32_t at = 0; at >= 0; at = symbols_[at].next) ids.push_back(symbols_[at].id);
}

void WordMerger::add_symbol(TokenId id) {
  const auto index = static_cast<int32_t>(symbols_.size());
  if (id != kNoToken) symbols_.push_back({id, index - 1, index + 1});
}

// As in `tokenizers`, an unknown token waits for the next known character, and without one the character is dropped.
void WordMerger::add_characters(std::string_view word) {
  const auto byte_id = [&](char byte) { return tables_.byte_ids[static_cast<uint8_t>(byte)]; };
  TokenId waiting = kNoToken;
  while (!word.empty()) {
    const Character character = tables_.byte_level != 0 ? Character{-1, 1} : character_at(word, 0);
    const std::string_view bytes = word.substr(0, character.size);
    word.remove_prefix(character.size);

    TokenId id = tables_.byte_level != 0 ? byte_id(bytes[0]) : kNoToken;
    const auto known =
        std::partition_point(tables_.characters.begin(), tables_.characters.end(),
                             [&](const CharacterToken& c) { return c.code_point < character.code_point; });
    if (known != tables_.characters.end() && known->code_point == character.code_point) id = known->id;

    if (id != kNoToken) {
      add_symbol(std::exchange(waiting, kNoToken));
      add_symbol(id);
    } else if (std::all_of(bytes.begin(), bytes.end(), [&](char byte) { return byte_id(byte) != kNoToken; })) {
      for (const char byte : bytes) add_symbol(byte_id(byte));
    } else {
      if (tables_.fuse_unknown == 0) add_symbol(waiting);
      waiting = tables_.unknown;
    }
  }
  add_symbol(waiting);
}

const Merge* WordMerger::find_merge(int32_t left) const {
  if (left < 0 || symbols_[left].id == kNoToken || symbols_[left].next < 0) return nullptr;
  const TokenId right = symbols_[symbols_[left].next].id;
  const Merge* first = tables_.merges.data() + tables_.merge_starts[symbols_[left].id];
  const Merge* last = tables_.merges.data() + tables_.merge_starts[symbols_[left].id + 1];
  const Merge* found = std::partition_point(first, last, [&](const Merge& merge) { return merge.right < right; });
  return found != last && found->right == right ? found : nullptr;
}

void WordMerger::offer_merge(int32_t left) {
  if (const Merge* merge = find_merge(left)) {
    heap_.push_back({merge->rank, left, merge->result});
    std::push_heap(heap_.begin(), heap_.end(), std::greater<>());
  }
}

void WordMerger::merge_all() {
  for (int32_t left = 0; left >= 0; left = symbols_[left].next) offer_merge(left);
  while (!heap_.empty()) {
    std::pop_heap(heap_.begin(), heap_.end(), std::greater<>());
    const Candidate best = heap_.back();
    heap_.pop_back();
    // An earlier merge may have taken one of the pair.
    const Merge* merge = find_merge(best.left);
    if (merge == nullptr || merge->result != best.result) continue;

    Symbol& left = symbols_[best.left];
    Symbol& right = symbols_[left.next];
    left.id = best.result;
    left.next = right.next;
    right.id = kNoToken;
    if (left.next >= 0) symbols_[left.next].previous = best.left;
    offer_merge(left.previous);
    offer_merge(best.left);
  }
}

}  // namespace coppice
