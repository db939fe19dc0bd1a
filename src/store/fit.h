#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "format/packed_header.h"
#include "model/tensors.h"
#include "plan/stored_model.h"

namespace coppice {

// The bytes of an installed model's weights.
struct ModelSize {
  uint64_t resident = 0;  // What every token needs.
  uint64_t experts = 0;   // Routed experts, of which a token needs a few.

  uint64_t total() const { return resident + experts; }
};

// How the tensors of a model imported from floats are stored at this width.
EntryPlan entry_for(const TensorSpec& tensor, Encoding quant);
std::vector<EntryPlan> entries_for(const ModelSpec& spec, Encoding quant);

// Of a model imported from floats at this width.
ModelSize model_size(const ModelSpec& spec, Encoding quant);
// Of a model whose tensors are stored like this.
ModelSize model_size(const ModelSpec& spec, const std::vector<EntryPlan>& entries);

// The least memory in which a model runs, with room for a few thousand tokens. Its experts can stream. The first asks
// the planner. The second estimates that, for a model of which no more is known.
uint64_t memory_needed(const StoredModel& model);
uint64_t memory_needed(const ModelSize& size);

// Throws kOutOfMemory, giving both figures, if a model needs more than `memory` bytes.
void require_memory_for(std::string_view name, uint64_t needed, uint64_t memory);

}  // namespace coppice
