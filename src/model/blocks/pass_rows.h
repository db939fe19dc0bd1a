#pragma once

#include <map>
#include <vector>

#include "model/picture_rows.h"
#include "model/sequence.h"
#include "model/token_tree.h"

namespace coppice {

// One sequence's part in a pass: a draft tree, which changes nothing until Sequence::commit, or else a prompt, which
// is a tree without branches that the pass commits.
struct PassItem {
  Sequence* sequence = nullptr;
  const TokenTree* tree = nullptr;
  int first_node = 0;  // Earlier nodes went through earlier passes, as when a drafter grows its tree.
  std::span<const TokenId> prompt{};
  int logit_rows = 0;                       // How many of its last rows need logits.
  int shift = 0;                            // Added to a tree's positions.
  std::span<const PictureRows> pictures{};  // All that the sequence has or will have, in order.
  int second_type_from = INT_MAX;           // In a model with token types: the first row that has the second.

  int rows() const { return tree != nullptr ? tree->size() - first_node : static_cast<int>(prompt.size()); }
};

// Copies those of a pass's rows that need logits, one after another.
DevicePtr<float> gather_logit_rows(Backend& backend, std::span<const PassItem> items, DevicePtr<const float> rows,
                                   size_t width, GrowingArray<float>& out);

// The rows of a pass, in the order of its items: their tokens, places and RoPE's cosines and sines.
class PassRows {
 public:
  PassRows(Backend& backend, const ModelSpec& model);

  // The items must last as long as the pass. Throws for a token outside the vocabulary.
  void lay_out(std::span<const PassItem> items, const std::function<bool()>* cancelled = nullptr);

  int count() const { return static_cast<int>(tokens_.size()); }
  int chunk_rows() const { return backend_.chunk_rows(); }
  std::span<const PassItem> items() const { return items_; }
  bool has_prompt() const { return has_prompt_; }
  void check_cancelled() const;  // Throws kCancelled.
  std::span<const TokenId> tokens() const { return tokens_; }
  // Puts the values of pictures in place of their rows' embeddings.
  void place_pictures(DevicePtr<float> embedded) const;
  // Whether any of its rows sees later ones in a layer of this attention, so that its chunks must be `open`.
  bool opens(const AttentionSpec& attention) const {
    return attention.both_ways || (has_open_pictures_ && attention.window > 0);
  }
  // The rows from `first` on, as many as a chunk takes, with each sequence's state of that index.
  // It lasts until the next call.
  Chunk chunk(int first, DevicePtr<float> residual, int state_index, bool open = false);
  // One past the last row of the pass that an open chunk from `first` sees.
  int end_of_sight(int first) const;
  // Ends the pass by appending its prompts to their sequences.
  void keep_prompts() const;

 private:
  struct Rope {
    GrowingArray<float> frequencies;
    GrowingArray<float> cos_sin;
  };

  // Calls visit(picture, first row of the pass, first row of the picture, count) for each part of one that it has.
  template <class Visit>
  void for_each_picture(const Visit& visit) const;
  void add_rows(const PassItem& item);
  void turn_with_grids();
  void open_places();

  Backend& backend_;
  const ModelSpec& model_;
  std::span<const PassItem> items_;
  const std::function<bool()>* cancelled_ = nullptr;
  bool has_prompt_ = false;
  std::vector<TokenId> tokens_;
  std::vector<RowPlace> places_;
  GrowingArray<RowPlace> device_places_;
  bool sees_both_ways_ = false;
  bool has_open_pictures_ = false;
  std::vector<RowPlace> open_places_;
  GrowingArray<RowPlace> device_open_places_;
  std::vector<Rope> ropes_;
  std::map<int, SharedKv> shared_kv_;  // By the layer that projects them.
  std::vector<Segment> chunk_segments_;
  std::vector<DevicePtr<const float>> chunk_cos_sin_;
};

}  // namespace coppice
