#include "store/import/checkpoint.h"

#include <set>

#include "base/error.h"

namespace coppice {
namespace {

constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kIndexFile = "model.safetensors.index.json";

std::vector<Checkpoint::Shard> open_shards(Source& source) {
  std::vector<Checkpoint::Shard> shards;
  if (auto file = source.open(kWeightsFile)) {
    shards.push_back({source.origin(kWeightsFile), std::move(file)});
    return shards;
  }
  const std::optional<std::string> index = source.read(kIndexFile, kMaxSafetensorsHeaderBytes);
  if (!index) {
    fail(ErrorKind::kNotFound, "{} has neither {} nor {}: only safetensors weights can be imported", source.name(),
         kWeightsFile, kIndexFile);
  }
  std::set<std::string> names;
  for (const auto& placed : parse_safetensors_index(*index, source.origin(kIndexFile))) names.insert(placed.second);
  for (const std::string& name : names) {
    auto file = source.open(name);
    if (!file) fail(ErrorKind::kNotFound, "{} is missing, though {} lists it", source.origin(name), kIndexFile);
    shards.push_back({source.origin(name), std::move(file)});
  }
  return shards;
}

std::vector<SafetensorsTensor> read_shard_header(const Checkpoint::Shard& shard) {
  SourceFile& file = *shard.file;
  const std::string prefix = file.read(0, std::min<uint64_t>(kSafetensorsPrefixBytes, file.size()));
  const size_t size = safetensors_header_size(prefix, file.size(), shard.origin);
  return parse_safetensors_header(file.read(prefix.size(), prefix.size() + size), file.size(), shard.origin);
}

std::string shape_text(const std::vector<uint64_t>& shape) {
  std::string text;
  for (const uint64_t side : shape) text += (text.empty() ? "" : ", ") + std::to_string(side);
  return "[" + text + "]";
}

std::vector<uint64_t> without_ones(std::vector<uint64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

FloatType check_against_plan(const SafetensorsTensor& tensor, const SourceSlice& slice, const std::string& origin) {
  const std::optional<FloatType> type = parse_float_type(tensor.type);
  if (!type) {
    fail(ErrorKind::kUnsupported, "{}: tensor {} is {}, and only BF16, F16 and F32 can be imported", origin,
         tensor.name, tensor.type);
  }
  if (without_ones(tensor.shape) != without_ones(slice.shape)) {
    fail(ErrorKind::kCorrupt, "{}: tensor {} has shape {}, but config.json calls for {}", origin, tensor.name,
         shape_text(tensor.shape), shape_text(slice.shape));
  }
  return *type;
}

}  // namespace

Checkpoint open_checkpoint(Source& source, const ImportPlan& plan) {
  std::multimap<std::string_view, std::pair<size_t, const SourceSlice*>> wanted;
  for (size_t index = 0; index < plan.tensors.size(); ++index) {
    for (const SourceSlice& slice : plan.tensors[index].sources) wanted.emplace(slice.tensor, std::pair(index, &slice));
  }

  Checkpoint checkpoint{open_shards(source), {}};
  std::vector<std::optional<StoredTensor>> found(plan.tensors.size());
  for (size_t shard = 0; shard < checkpoint.shards.size(); ++shard) {
    const std::string& origin = checkpoint.shards[shard].origin;
    for (const SafetensorsTensor& tensor : read_shard_header(checkpoint.shards[shard])) {
      const std::string name = canonical_tensor_name(tensor.name);
      if (plan.is_unneeded(name)) continue;
      const auto [first, last] = wanted.equal_range(name);
      if (first == last) {
        fail(ErrorKind::kUnsupported, "{}: tensor {} has no place in the {} model that config.json describes", origin,
             tensor.name, plan.family);
      }
      for (auto match = first; match != last; ++match) {
        const auto [index, slice] = match->second;
        if (found[index]) fail(ErrorKind::kCorrupt, "{}: tensor {} is also in another shard", origin, tensor.name);
        const FloatType type = check_against_plan(tensor, *slice, origin);
        const uint64_t skipped = slice->first_row * plan.tensors[index].cols * float_type_bytes(type);
        found[index] = StoredTensor{tensor.name, shard, tensor.offset + skipped, type};
      }
    }
  }
  for (size_t index = 0; index < found.size(); ++index) {
    if (!found[index]) {
      fail(ErrorKind::kCorrupt, "{}: tensor {} is missing", source.name(), plan.tensors[index].sources.front().tensor);
    }
    checkpoint.tensors.push_back(*found[index]);
  }
  return checkpoint;
}

}  // namespace coppice
