#include "store/fit.h"

#include <set>

#include "base/error.h"
#include "base/numbers.h"
#include "plan/planner.h"

namespace coppice {
namespace {

constexpr uint64_t kWorkingBytes = uint64_t{400} << 20;  // The program, its scratch, some KV and a few experts.

}  // namespace

EntryPlan entry_for(const TensorSpec& tensor, Encoding quant) {
  return {tensor.name, sizeof(float) * tensor.rows * tensor.cols, stored_layout(tensor, quant)};
}

std::vector<EntryPlan> entries_for(const ModelSpec& spec, Encoding quant) {
  std::vector<EntryPlan> entries;
  for (const TensorSpec& tensor : tensors_of(spec)) entries.push_back(entry_for(tensor, quant));
  return entries;
}

ModelSize model_size(const ModelSpec& spec, Encoding quant) { return model_size(spec, entries_for(spec, quant)); }

ModelSize model_size(const ModelSpec& spec, const std::vector<EntryPlan>& entries) {
  std::set<std::string> experts = {kLayerEmbeddingEntry};  // That too is read as it is needed.
  for (const TensorSpec& tensor : tensors_of(spec)) {
    if (tensor.expert >= 0) experts.insert(tensor.name);
  }
  ModelSize size;
  for (const EntryPlan& entry : entries) {
    if (entry.name.starts_with(kDrafterPrefix)) continue;  // The model runs without it.
    (experts.contains(entry.name) ? size.experts : size.resident) += entry.matrix ? entry.matrix->bytes() : entry.size;
  }
  return size;
}

uint64_t memory_needed(const StoredModel& model) {
  if (model.info.is_drafter) return model.loaded_bytes({std::string(kDrafterPrefix)});
  return least_host_memory(model, choose_devices(kHostDevice).host);
}

uint64_t memory_needed(const ModelSize& size) { return size.resident + kWorkingBytes; }

void require_memory_for(std::string_view name, uint64_t needed, uint64_t memory) {
  if (needed <= memory) return;
  fail(ErrorKind::kOutOfMemory,
       "{} needs {} of memory, and this machine allows {}: see what fits with `coppice catalogue`, or install it "
       "anyway with `coppice pull --force`",
       name, format_size(needed), format_size(memory));
}

}  // namespace coppice
