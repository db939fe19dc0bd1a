#include "store/import/checkpoint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"

namespace coppice {
namespace {

std::vector<uint64_t> without_ones(std::vector<uint64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

std::vector<float> Checkpoint::read_floats(const ImportPlan& plan, size_t index, std::optional<int> rows) const {
  const TensorPlan& tensor = plan.tensors[index];
  if (tensors[index].order.transposed) rows.reset();
  JobBytes bytes;
  for (const SourceRange& range :
       tensors[index].ranges_to_read(0, uint64_t{1} * rows.value_or(tensor.rows) * tensor.cols)) {
    std::vector<std::byte>& run = bytes.emplace_back();
    run.reserve(range.end - range.begin);
    shards[range.input].file->stream({{range.begin, range.end}}, [&](std::span<const std::byte> part) {
      run.insert(run.end(), part.begin(), part.end());
    });
  }
  return decode_floats(tensor, tensors[index], bytes);
}

TensorMatcher::TensorMatcher(const ImportPlan& plan, Checkpoint& checkpoint, const char* settings)
    : plan_(plan), checkpoint_(checkpoint), settings_(settings) {
  checkpoint.tensors.resize(plan.tensors.size());
  for (size_t index = 0; index < plan.tensors.size(); ++index) {
    for (const SourceSlice& slice : plan.tensors[index].sources)
      wanted_.emplace(slice.tensor, std::pair(index, &slice));
  }
}

bool TensorMatcher::is_wanted(const std::string& name) const {
  const std::string canonical = canonical_tensor_name(name);
  return wanted_.contains(canonical) || !(plan_.is_unneeded(canonical) || plan_.is_redundant(canonical));
}

void TensorMatcher::place(const StoredTensor& whole, const std::vector<uint64_t>& shape) {
  const std::string& origin = checkpoint_.shards[whole.runs.front().shard].origin;
  const auto [first, last] = wanted_.equal_range(canonical_tensor_name(whole.name));
  if (first == last) {
    fail(ErrorKind::kUnsupported, "{}: tensor {} has no place in the {} model that {} describes", origin, whole.name,
         plan_.family, settings_);
  }
  for (auto match = first; match != last; ++match) {
    const auto [index, slice] = match->second;
    try {
      place_one(whole, shape, index, *slice);
    } catch (const Error& error) {
      if (!is_optional(index)) throw;
      checkpoint_.drafter_fault = error.what();
    }
  }
}

void TensorMatcher::place_one(const StoredTensor& whole, const std::vector<uint64_t>& shape, size_t index,
                              const SourceSlice& slice) {
  const std::string& origin = checkpoint_.shards[whole.runs.front().shard].origin;
  const TensorPlan& planned = plan_.tensors[index];
  StoredTensor& stored = checkpoint_.tensors[index];
  if (!stored.runs.empty()) {
    fail(ErrorKind::kCorrupt, "{}: tensors {} and {} both hold {}", origin, stored.name, whole.name, planned.name);
  }
  if (without_ones(shape) != without_ones(slice.shape) ||
      (code_shape(whole.type) && shape.back() != slice.shape.back())) {
    fail(ErrorKind::kCorrupt, "{}: tensor {} has shape [{}], but {} calls for [{}]", origin, whole.name,
         fmt::join(shape, ", "), settings_, fmt::join(slice.shape, ", "));
  }
  if (code_shape(whole.type) && (!planned.is_matrix() || slice.order.transposed)) {
    fail(ErrorKind::kUnsupported, "{}: tensor {} is {}, but only matrices may be quantised", origin, whole.name,
         source_type_name(whole.type));
  }
  stored = {whole.name, whole.type, {}, planned.transform, slice.order};
  for (const SourceRange& range : whole.ranges(slice.first_value, 0)) stored.runs.push_back({range.input, range.begin});
}

void TensorMatcher::finish(const std::string& source_name) const {
  std::string missing;
  bool has_some = false;
  for (size_t index = 0; index < plan_.tensors.size(); ++index) {
    const bool found = !checkpoint_.tensors[index].runs.empty();
    has_some = has_some || (found && is_optional(index));
    if (found) continue;
    if (plan_.ties_missing_head && plan_.tensors[index].name == "head") {
      checkpoint_.lacks_head = true;
      continue;
    }
    missing = fmt::format("{}: tensor {} is missing", source_name, plan_.tensors[index].sources.front().tensor);
    if (!is_optional(index)) throw Error(ErrorKind::kCorrupt, missing);
  }
  if (!missing.empty() && !checkpoint_.drafter_fault) checkpoint_.drafter_fault = has_some ? missing : "";
}

}  // namespace coppice
