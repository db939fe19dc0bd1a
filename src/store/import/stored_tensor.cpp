#include "store/import/stored_tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "format/narrow_codes.h"
#include "store/import/source_rows.h"

namespace coppice {
namespace {

uint64_t source_bytes_of(const SourceType& type, size_t run, uint64_t values) {
  if (const auto* floats = std::get_if<FloatType>(&type)) return values * float_type_bytes(*floats);
  if (const auto* integers = std::get_if<IntegerType>(&type)) return values * integers->bytes;
  if (const auto* mlx = std::get_if<MlxType>(&type)) {
    return run == 0 ? values * mlx->bits / 8 : values / mlx->group * float_type_bytes(mlx->floats);
  }
  const GgufType& blocks = *std::get<const GgufType*>(type);
  return values / blocks.block_values * blocks.block_bytes;
}

// Moves the first output of each of a head's RoPE pairs to its first half, and the second to its second.
void split_rope_pairs(const TensorPlan& plan, const SourceType& type, JobBytes& bytes) {
  const size_t head = plan.paired_head;
  for (size_t run = 0; head > 0 && run < bytes.size(); ++run) {
    const size_t size = source_bytes_of(type, run, plan.is_matrix() ? plan.cols : 1);
    const std::vector<std::byte> paired = bytes[run];
    for (size_t output = 0; output < paired.size() / size; ++output) {
      const size_t apart = plan.halves_turn_apart ? head / 4 : 1;  // The two of a pair.
      const size_t own = output % head;
      const size_t place = output - own + own / (2 * apart) * apart + own % apart + own / apart % 2 * head / 2;
      std::copy_n(&paired[output * size], size, &bytes[run][place * size]);
    }
  }
}

CodedValues decode_own_codes(const TensorPlan& plan, const SourceType& type, JobBytes& bytes) {
  split_rope_pairs(plan, type, bytes);
  if (const auto* mlx = std::get_if<MlxType>(&type)) return decode_mlx_rows(*mlx, bytes[0], bytes[1], bytes[2]);
  return decode_gguf_blocks(*std::get<const GgufType*>(type), bytes[0]);
}

template <class Integer>
std::vector<float> integers_as_floats(std::span<const std::byte> bytes) {
  std::vector<Integer> integers(bytes.size() / sizeof(Integer));
  std::memcpy(integers.data(), bytes.data(), bytes.size());
  return {integers.begin(), integers.end()};
}

bool is_coarse_type(const SourceType& type) {
  const auto* blocks = std::get_if<const GgufType*>(&type);
  return blocks != nullptr && (*blocks)->is_coarse;
}

}  // namespace

std::optional<CodeShape> code_shape(const SourceType& type) {
  if (is_coarse_type(type)) return CodeShape{kNarrowBits, kNarrowGroup};
  if (const auto* mlx = std::get_if<MlxType>(&type)) return CodeShape{mlx->bits, mlx->group};
  if (const auto* blocks = std::get_if<const GgufType*>(&type)) return CodeShape{(*blocks)->bits, (*blocks)->group};
  return std::nullopt;
}

std::string source_type_name(const SourceType& type) {
  if (const auto* mlx = std::get_if<MlxType>(&type)) return fmt::format("{}-bit/{}", mlx->bits, mlx->group);
  if (const auto* blocks = std::get_if<const GgufType*>(&type)) return std::string((*blocks)->name);
  return "float";
}

std::vector<SourceRange> StoredTensor::ranges(uint64_t first, uint64_t count) const {
  const auto bytes_of = [&](size_t run, uint64_t values) {
    if (has_scales_apart()) return values / (2 * kMxfp4CodeBytes) * (run == 0 ? kMxfp4CodeBytes : 1);
    return source_bytes_of(type, run, values);
  };
  std::vector<SourceRange> result;
  result.reserve(runs.size());
  for (size_t run = 0; run < runs.size(); ++run) {
    const uint64_t begin = runs[run].offset + bytes_of(run, first);
    result.push_back({runs[run].shard, begin, begin + bytes_of(run, count)});
  }
  return result;
}

std::vector<SourceRange> StoredTensor::ranges_to_read(uint64_t first, uint64_t count) const {
  return order.rows == SourceOrder::kAll ? ranges(first, count) : ranges(2 * first, 2 * count);
}

CodedValues decode_codes(const TensorPlan& plan, const StoredTensor& stored, JobBytes& bytes) {
  gather_own_rows(plan, stored, bytes);
  CodedValues values = decode_own_codes(plan, stored.type, bytes);
  if (is_coarse_type(stored.type)) return narrow_codes(values.floats());
  return values;
}

std::vector<float> decode_floats(const TensorPlan& plan, const StoredTensor& stored, JobBytes& bytes) {
  gather_own_rows(plan, stored, bytes);
  std::vector<float> values;
  if (const auto* floats = std::get_if<FloatType>(&stored.type)) {
    split_rope_pairs(plan, stored.type, bytes);
    values.resize(bytes[0].size() / float_type_bytes(*floats));
    widen_floats(*floats, bytes[0], values);
  } else if (const auto* integers = std::get_if<IntegerType>(&stored.type)) {
    values = integers->bytes == 8 ? integers_as_floats<int64_t>(bytes[0]) : integers_as_floats<int32_t>(bytes[0]);
  } else {
    values = decode_own_codes(plan, stored.type, bytes).floats();
  }
  if (stored.transform == Transform::kNone) return values;
  for (float& value : values) {
    value = stored.transform == Transform::kAddOne ? value + 1
            : stored.transform == Transform::kFinite
                ? std::clamp(value, -std::numeric_limits<float>::max(), std::numeric_limits<float>::max())
                : -std::exp(value);
  }
  return values;
}

}  // namespace coppice
