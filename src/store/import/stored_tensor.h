#pragma once

#include <variant>

#include "format/gguf_types.h"
#include "format/mlx.h"
#include "model/family.h"
#include "store/import/conversion.h"

namespace coppice {

// Signed, and read as floats, which hold every token id exactly.
struct IntegerType {
  int bytes;
};

using SourceType = std::variant<FloatType, const GgufType*, MlxType, IntegerType>;  // A GgufType here is never floats.

constexpr uint32_t kMxfp4TypeId = 39;  // In GGUF. Its blocks have a byte of scale and this many of codes:
constexpr uint64_t kMxfp4CodeBytes = 16;

struct CodeShape {
  int bits;
  int group;
};

// Of what decode_codes gives. Nothing for floats.
std::optional<CodeShape> code_shape(const SourceType& type);
std::string source_type_name(const SourceType& type);

// Where a checkpoint keeps a planned tensor.
struct StoredTensor {
  // Its rows, one after another. MLX has three such runs: codes, scales and biases. MXFP4 in safetensors has the first
  // two.
  struct Run {
    size_t shard;
    uint64_t offset;
  };

  std::string name;
  SourceType type;
  std::vector<Run> runs;
  Transform transform = Transform::kNone;  // What is still to be done, which may be less than the plan says.
  SourceOrder order{};

  bool has_scales_apart() const { return std::holds_alternative<const GgufType*>(type) && runs.size() == 2; }

  // The bytes of `count` values from `first`, in each run. Both are multiples of a row's length.
  std::vector<SourceRange> ranges(uint64_t first, uint64_t count) const;
  // The same, with the rows that alternate with those. Of a transposed tensor, only the whole can be read.
  std::vector<SourceRange> ranges_to_read(uint64_t first, uint64_t count) const;
};

// These take the bytes that were read for whole rows, which are whole heads if the plan has a `paired_head`, and may
// spoil them.
std::vector<float> decode_floats(const TensorPlan& plan, const StoredTensor& stored, JobBytes& bytes);
// The source's own codes, except that those of a coarse GGUF type are rounded to 4 bits.
CodedValues decode_codes(const TensorPlan& plan, const StoredTensor& stored, JobBytes& bytes);

}  // namespace coppice
