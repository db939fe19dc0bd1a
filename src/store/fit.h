#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "format/packed_header.h"
#include "model/tensors.h"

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

// The least memory in which the model runs, with room for a few thousand tokens. Its experts can stream.
uint64_t memory_needed(const ModelSize& size);

// Throws kOutOfMemory, giving both figures, unless the model can run in `memory` bytes.
void require_memory_for(std::string_view name, const ModelSize& size, uint64_t memory);

}  // namespace coppice
