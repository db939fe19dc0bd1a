#include "store/import/gguf_checkpoint.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "format/gguf.h"
#include "model/families/config.h"
#include "store/import/gguf_text.h"

namespace coppice {
namespace {

// Where the contents go of a tensor that is really one of RoPE's settings. Null for any other.
std::vector<float> GgufFacts::*rope_divisors_in(std::string_view tensor) {
  if (tensor == "rope_freqs.weight") return &GgufFacts::rope_divisors;
  if (tensor == "rope_factors_short.weight") return &GgufFacts::short_rope_divisors;
  if (tensor == "rope_factors_long.weight") return &GgufFacts::long_rope_divisors;
  return nullptr;
}

struct ListedGgufTensor : GgufTensor {
  size_t shard;
};

GgufHeader read_gguf_header(const Checkpoint::Shard& shard, int index, int count) {
  GgufHeader header([&](uint64_t begin, uint64_t end) { return shard.file->read(begin, end); }, shard.file->size(),
                    shard.origin);
  const Json fields = header.settings("split.");
  const Config split(fields, shard.origin + ": split");
  const int stated_index = split.index("no", UINT16_MAX, 0);
  const int stated_count = std::max(split.index("count", UINT16_MAX, 1), 1);  // A merged file says 0.
  if (stated_index != index || stated_count != count) {
    fail(ErrorKind::kCorrupt, "{} is part {} of {}, so its name must end in -{:05}-of-{:05}.gguf", shard.origin,
         stated_index + 1, stated_count, stated_index + 1, stated_count);
  }
  return header;
}

StoredTensor locate_gguf_tensor(const ListedGgufTensor& tensor, const std::string& origin) {
  const GgufType* type = find_gguf_type(tensor.type);
  if (type == nullptr) {
    fail(ErrorKind::kUnsupported, "{}: tensor {} is {}, which is not supported; use a Q4_K_M, Q4_0 or Q8_0 file",
         origin, tensor.name, gguf_type_name(tensor.type));
  }
  return {tensor.name, type->floats ? SourceType(*type->floats) : type, {{tensor.shard, tensor.offset}}};
}

std::vector<float> read_rope_divisors(const ListedGgufTensor& tensor, const Checkpoint::Shard& shard) {
  std::vector<float> divisors;
  if (gguf_type_name(tensor.type) == "F32" && tensor.size <= kMaxHeadDim * sizeof(float)) {
    const std::string bytes = shard.file->read(tensor.offset, tensor.offset + tensor.size);
    divisors.resize(bytes.size() / sizeof(float));
    widen_floats(FloatType::kF32, std::as_bytes(std::span(bytes)), divisors);
  }
  if (divisors.empty() || !std::ranges::all_of(divisors, [](float value) { return value > 1e-6F; })) {
    fail(ErrorKind::kCorrupt, "{}: tensor {} must be a short list of positive F32 values", shard.origin, tensor.name);
  }
  return divisors;
}

GgufFacts gather_gguf_facts(const GgufHeader& header, const std::vector<ListedGgufTensor>& tensors,
                            const Checkpoint& checkpoint, bool is_tower) {
  const Json general = header.settings("general.");
  const Config about(general, header.origin() + ": general");
  if (about.text("architecture") == "clip" && !is_tower)
    fail(ErrorKind::kUnsupported, "{} is a vision tower, not a model: give it to --tower beside its model",
         header.origin());
  if (!is_tower) about.choice("type", {"model"});
  if (header.has("prism.hadamard.version")) {
    fail(ErrorKind::kUnsupported, "{}: weights stored with prism.hadamard are not supported", header.origin());
  }
  GgufFacts facts;
  facts.architecture = about.text("architecture");
  for (const ListedGgufTensor& tensor : tensors) {
    const Checkpoint::Shard& shard = checkpoint.shards[tensor.shard];
    if (!facts.shapes.emplace(tensor.name, tensor.shape).second) {
      fail(ErrorKind::kCorrupt, "{}: tensor {} is also in another part", shard.origin, tensor.name);
    }
    if (const auto divisors = rope_divisors_in(tensor.name)) facts.*divisors = read_rope_divisors(tensor, shard);
  }
  return facts;
}

}  // namespace

OpenedModel open_gguf_model(Source& source, const std::vector<std::string>& files, const ModelSpec* tower_of) {
  Checkpoint checkpoint;
  for (const std::string& name : files) {
    auto file = source.open(name);
    if (!file) fail(ErrorKind::kNotFound, "{} is missing: the model has {} parts", source.origin(name), files.size());
    checkpoint.shards.push_back({source.origin(name), std::move(file)});
  }
  const int parts = static_cast<int>(files.size());
  const GgufHeader header = read_gguf_header(checkpoint.shards.front(), 0, parts);
  std::vector<ListedGgufTensor> tensors;
  const auto list_tensors = [&](const GgufHeader& part, size_t shard) {
    for (const GgufTensor& tensor : part.tensors()) tensors.push_back({tensor, shard});
    if (tensors.size() > kMaxGgufTensors) {
      fail(ErrorKind::kCorrupt, "{} has more than {} tensors", source.name(), kMaxGgufTensors);
    }
  };
  list_tensors(header, 0);
  for (int part = 1; part < parts; ++part) list_tensors(read_gguf_header(checkpoint.shards[part], part, parts), part);

  const GgufFacts facts = gather_gguf_facts(header, tensors, checkpoint, tower_of != nullptr);
  ImportPlan plan = tower_of != nullptr
                        ? plan_mmproj_import(facts, header.settings("clip."), *tower_of, header.origin())
                        : plan_gguf_import(facts, header.settings(facts.architecture + "."), header.origin());
  PlannedModel model = outline_model(source, std::move(plan), Encoding::kQ4);
  TensorMatcher matcher(model.plan, checkpoint, "the header");
  for (const ListedGgufTensor& tensor : tensors) {
    if (rope_divisors_in(tensor.name) != nullptr || !matcher.is_wanted(tensor.name)) continue;
    matcher.place(locate_gguf_tensor(tensor, checkpoint.shards[tensor.shard].origin), tensor.shape);
  }
  matcher.finish(source.name());
  if (!model.plan.is_drafter && !model.plan.tower) read_gguf_text_settings(header, model);
  return {std::move(model), std::move(checkpoint)};
}

}  // namespace coppice
