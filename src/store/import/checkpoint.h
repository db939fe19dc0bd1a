#pragma once

#include <vector>

#include "format/safetensors.h"
#include "model/family.h"
#include "store/source.h"

namespace coppice {

struct StoredTensor {
  std::string name;
  size_t shard;
  uint64_t offset;
  FloatType type;
};

struct Checkpoint {
  struct Shard {
    std::string origin;
    std::unique_ptr<SourceFile> file;
  };

  std::vector<Shard> shards;
  std::vector<StoredTensor> tensors;  // One for each of the plan's, in its order.
};

// Reads the safetensors headers and matches them to the plan. A tensor that is missing, repeated, unused, or of the
// wrong shape or type is an error.
Checkpoint open_checkpoint(Source& source, const ImportPlan& plan);

}  // namespace coppice
