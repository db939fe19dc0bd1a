#include "decode/drafters/model_drafter.h"

#include <utility>

#include "model/prefill.h"

namespace coppice {
namespace {

constexpr int kMostRidingTokens = 8;

}  // namespace

void ModelDrafter::follow(std::span<const TokenId> text, size_t kept) {
  // The last token stays out of the cache, since the next draft needs its logits.
  const size_t cacheable = text.empty() ? 0 : text.size() - 1;
  const int length = sequence_.length();
  sequence_.truncate(static_cast<int>(std::min(kept, cacheable)));
  std::array<int, TokenTree::kMaxNodes> path{};
  size_t count = 0;
  if (kept == text_.size() && sequence_.length() == length) {
    for (int node = -1; sequence_.length() + count < cacheable; path[count++] = node) {
      node = tree_.child(node, text[sequence_.length() + count]);
      if (node < 0 || node >= passed_) break;
    }
  }
  sequence_.commit(std::span(path).first(count));
  text_.resize(kept);
  text_.insert(text_.end(), text.begin() + static_cast<ptrdiff_t>(kept), text.end());
  tree_.clear();
  passed_ = 0;
  queued_ = 0;
}

bool ModelDrafter::read(int end) {
  const int count = std::min(unseen(), end - sequence_.length());
  if (count <= kMostRidingTokens || std::ssize(text_) > model_.spec().context) return false;
  prefill(model_, sequence_, std::span(text_).subspan(sequence_.length(), std::min(count, 2 * Chunk::kMaxRows)), false);
  return true;
}

void ModelDrafter::restore(std::optional<Sequence> state) {
  sequence_ = state ? std::move(*state) : model_.new_sequence();
  tree_.clear();
  passed_ = 0;
  queued_ = 0;
}

int ModelDrafter::room() const {
  if (std::ssize(text_) > model_.spec().context) return 0;
  return TokenTree::kMaxNodes - std::max(tree_.size(), kMostRidingTokens);
}

int ModelDrafter::add(TokenId token, int parent) {
  if (parent < 0) {
    while (read(INT32_MAX)) continue;
    for (const TokenId missed : std::span(text_).subspan(sequence_.length(), unseen())) {
      parent = tree_.add(missed, parent);
    }
  }
  ++queued_;
  return tree_.add(token, parent);
}

PassItem ModelDrafter::take_item() {
  return {.sequence = &sequence_,
          .tree = &tree_,
          .first_node = std::exchange(passed_, tree_.size()),
          .logit_rows = std::exchange(queued_, 0)};
}

}  // namespace coppice
