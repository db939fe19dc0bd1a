#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/tensors.h"
#include "model/text_conventions.h"

namespace coppice {

// What an importer does to each value.
enum class Transform { kNone, kAddOne, kNegativeExp, kFinite };  // The last makes infinities the largest floats.

// How a matrix lies in a checkpoint, if not simply row after row.
struct SourceOrder {
  // Its rows and those of its neighbour in the plan alternate: a gate's are the even ones, and an up matrix's the odd.
  enum Rows : uint8_t { kAll, kEven, kOdd };

  Rows rows = kAll;
  bool transposed = false;  // It is stored column after column.
};

// Some rows of a checkpoint's tensor, which is read as a matrix as wide as the packed one.
struct SourceSlice {
  std::string tensor;           // As canonical_tensor_name gives it.
  std::vector<uint64_t> shape;  // Of the whole tensor. Sides of 1 may come and go.
  uint64_t first_value = 0;     // If rows alternate, where the even ones start.
  SourceOrder order{};
};

struct TensorPlan : TensorSpec {
  std::vector<SourceSlice> sources;  // Where checkpoints keep it. Exactly one must be there.
  Transform transform = Transform::kNone;
  // If set, the outputs come in heads of this size, in which the two of each RoPE pair are neighbours.
  int paired_head = 0;
  bool halves_turn_apart = false;  // Or rather, each half of a head is turned as a whole head would be.
};

// How a checkpoint becomes a packed model.
struct ImportPlan {
  std::string family;
  ModelSpec spec;
  std::vector<TensorPlan> tensors;
  // How the names start of tensors that a text model does not need. The unneeded ones are never downloaded; the
  // redundant ones are small, and are if that lets a hash be checked.
  std::vector<std::string> unneeded;
  std::vector<std::string> redundant{};
  TextConventions conventions{};
  // As in ModelInfo. A drafter's tensors come last. A model's own may be missing from a checkpoint.
  std::optional<DrafterSpec> drafter{};
  bool is_drafter = false;
  std::string target{};
  bool ties_missing_head = false;  // If the checkpoint turns out to have no head, its embedding serves.
  std::optional<EmbedderSpec> embedder{};
  std::optional<TowerSpec> tower{};
  std::vector<std::string> needed{};  // If set, a tensor whose name starts otherwise is unneeded.

  // Embedders and towers are small, are bound by arithmetic rather than memory, and lose much at 4 bits.
  Encoding usual_quant() const { return embedder || tower ? Encoding::kQ8 : Encoding::kQ4; }

  bool is_unneeded(std::string_view canonical_name) const;
  bool is_redundant(std::string_view canonical_name) const;
};

// What a GGUF file shows of its model besides its settings.
struct GgufFacts {
  std::string architecture;
  std::map<std::string, std::vector<uint64_t>> shapes;  // Of its tensors, outermost side first.
  std::vector<float> rope_divisors;                     // Its rope_freqs.weight, if any.
  std::vector<float> short_rope_divisors;               // LongRoPE's two lists, if any.
  std::vector<float> long_rope_divisors;
};

// Throws, naming `origin`, for an architecture or a feature that no family implements.
// `stated` is what the checkpoint's other files say of it as an embedder, if anything.
ImportPlan plan_import(const Json& config, std::string_view origin, const std::optional<EmbedderSpec>& stated = {});
// Whether that could matter.
bool may_be_embedder(const Json& config);
// `settings` are the keys that start with the architecture's name, without it.
ImportPlan plan_gguf_import(const GgufFacts& facts, const Json& settings, std::string_view origin);

// The vision tower of a checkpoint, with the settings of its processor of pictures, which may be an empty object.
// Throws kNotFound if it has none.
ImportPlan plan_tower_import(const Json& config, const Json& processor, std::string_view origin);
// The same for an mmproj file, with its keys under "clip.", and the model that it is for.
ImportPlan plan_mmproj_import(const GgufFacts& facts, const Json& settings, const ModelSpec& model,
                              std::string_view origin);

// Weaver's tensors, as the "config" of its checkpoint describes them. Its norms have biases, which the blocks have no
// place for, so the plan takes each to have been folded into the bias of the matrix that follows.
ImportPlan plan_weaver_import(const Json& config, const DrafterSpec& dflash, std::string_view origin);

// The name that the tensor would have in a text-only checkpoint.
std::string canonical_tensor_name(std::string_view name);

}  // namespace coppice
