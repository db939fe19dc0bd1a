#pragma once

#include <map>
#include <vector>

#include "store/import/stored_tensor.h"

namespace coppice {

// A source's weights, matched to a plan.
struct Checkpoint {
  struct Shard {
    std::string origin;
    std::unique_ptr<SourceFile> file;
  };

  std::vector<Shard> shards;
  std::vector<StoredTensor> tensors;  // One for each of the plan's, in its order.
  // Set if the model's own drafter cannot be had: to why, unless the checkpoint simply has none.
  std::optional<std::string> drafter_fault{};
  bool lacks_head = false;  // Only if the plan allows it.

  // The plan's tensor `index`, or only its first rows, as the model uses it.
  std::vector<float> read_floats(const ImportPlan& plan, size_t index, std::optional<int> rows = {}) const;
};

// Fills in a checkpoint's tensors from those that its files list. A tensor that is missing, repeated, unused, or of the
// wrong shape is an error, unless it belongs to the model's own drafter.
class TensorMatcher {
 public:
  // `settings` names where the plan came from, for messages.
  TensorMatcher(const ImportPlan& plan, Checkpoint& checkpoint, const char* settings);

  // False for a tensor that the plan knows to be of no use.
  bool is_wanted(const std::string& name) const;
  // `whole` has the runs of all of the file's tensor, and `shape` counts its values.
  void place(const StoredTensor& whole, const std::vector<uint64_t>& shape);
  void finish(const std::string& source_name) const;

 private:
  bool is_optional(size_t index) const { return !plan_.is_drafter && plan_.tensors[index].is_drafters(); }
  void place_one(const StoredTensor& whole, const std::vector<uint64_t>& shape, size_t index, const SourceSlice& slice);

  const ImportPlan& plan_;
  Checkpoint& checkpoint_;
  const char* settings_;
  std::multimap<std::string_view, std::pair<size_t, const SourceSlice*>> wanted_;
};

}  // namespace coppice
