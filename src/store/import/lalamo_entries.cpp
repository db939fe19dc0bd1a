#include "store/import/lalamo_entries.h"

#include <climits>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "format/tiles.h"
#include "model/weights.h"
#include "store/import/stored_values.h"

namespace coppice {
namespace {

using EntryKind = LalamoEntry::Kind;

template <class Value>
void append_all(std::vector<Value>& to, const std::vector<Value>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

// The parts of `runs` that hold these of their rows.
std::vector<RowRun> runs_within(const std::vector<RowRun>& runs, RowRun rows) {
  std::vector<RowRun> parts;
  for (uint64_t start = 0; const RowRun& run : runs) {
    const uint64_t begin = std::max(start, rows.first);
    const uint64_t end = std::min(start + run.count, rows.first + rows.count);
    if (begin < end) parts.push_back({run.first + begin - start, end - begin});
    start += run.count;
  }
  return parts;
}

std::vector<RowRun> source_runs(const TensorPlan& tensor, const ModelSpec& stack) {
  const uint64_t row_values = tensor.is_matrix() ? tensor.cols : 1;
  const RowRun run{tensor.sources.front().first_value / row_values,
                   uint64_t{1} * tensor.rows * tensor.cols / row_values};
  const auto* attention = tensor.layer < 0 ? nullptr : std::get_if<AttentionSpec>(&stack.layers[tensor.layer].mixer);
  if (attention == nullptr || !attention->gated) return {run};
  // The file has queries, keys, values and then gates, where the blocks want each head's gate after its query.
  const std::string kind = tensor.kind.substr(0, tensor.kind.rfind(".bias"));
  const uint64_t head = attention->head_dim;
  const uint64_t queries = attention->heads * head;
  if (kind == "mixer.key" || kind == "mixer.value") return {{run.first - queries, run.count}};
  if (kind != "mixer.query") return {run};
  const uint64_t first_gate = tensor.sources.front().shape.front() - queries;
  std::vector<RowRun> runs;
  for (uint64_t row = 0; row < queries; row += head) append_all(runs, {{row, head}, {first_gate + row, head}});
  return runs;
}

LalamoMatrix source_matrix(const TensorPlan& tensor, LalamoFile& file) {
  const SourceSlice& slice = tensor.sources.front();
  return file.matrix(slice.tensor, slice.shape.front(), tensor.cols, tensor.role == TensorRole::kVocabulary);
}

std::optional<Encoding> encoding_for_codes(const LalamoEntry& entry) {
  const LalamoMatrix& matrix = entry.matrix;
  const auto is_whole = [&](RowRun run) { return matrix.mixed_rows(run).count == run.count; };
  if (matrix.bits == 0 || !std::ranges::all_of(entry.runs, is_whole)) return std::nullopt;
  if (matrix.group % kBlockCols == 0) return matrix.bits == 4 ? Encoding::kQ4G64 : Encoding::kQ8;
  if (matrix.group % kGroupCols != 0) return std::nullopt;
  if (!matrix.zero_points) return matrix.bits == 4 ? Encoding::kQ4S : Encoding::kQ8S;
  return matrix.bits == 4 ? std::optional(Encoding::kQ4G32) : std::nullopt;
}

class EntryLister {
 public:
  EntryLister(const ImportPlan& plan, LalamoFile& file, Encoding quant, bool keeps_codes)
      : plan_(plan), file_(file), quant_(quant), keeps_codes_(keeps_codes) {}

  std::vector<LalamoEntry> list() && {
    for (const TensorPlan& tensor : plan_.tensors) {
      const bool is_weavers = tensor.name.starts_with(kWeaverPrefix);
      LalamoEntry entry{EntryKind::kVector,
                        {tensor.name, sizeof(float) * tensor.rows * tensor.cols, std::nullopt},
                        fmt::format("{}: tensor {}", file_.origin(), tensor.sources.front().tensor),
                        source_runs(tensor, is_weavers ? plan_.drafter.value().weaver.value().stack : plan_.spec)};
      if (tensor.is_matrix()) {
        add_matrix(tensor, std::move(entry));
      } else {
        add_vector(tensor, std::move(entry), is_weavers);
      }
    }
    file_.finish(plan_);
    return std::move(entries_);
  }

 private:
  void add_matrix(const TensorPlan& tensor, LalamoEntry entry) {
    entry.matrix = last_matrix_ = source_matrix(tensor, file_);
    const std::optional<Encoding> encoding = encoding_for_codes(entry);
    if (!keeps_codes_ || !encoding || tensor.role == TensorRole::kSteering) {
      const bool is_widened = keeps_codes_ && !tensor.is_drafters();
      entry.kind = EntryKind::kWeights;
      entry.plan.matrix = stored_layout(tensor, is_widened ? Encoding::kQ8 : quant_);
      return entries_.push_back(std::move(entry));
    }
    const auto add_signs = [&](EntryKind kind, const char* suffix, int count) {
      entries_.push_back(entry);
      entries_.back().kind = kind;
      entries_.back().plan = {tensor.name + suffix, static_cast<uint64_t>(count / CHAR_BIT), std::nullopt};
    };
    entry.kind = EntryKind::kCodes;
    entry.plan.matrix = {tensor.rows, tensor.cols, *encoding, std::nullopt};
    if (entry.matrix.input_signs) entry.plan.matrix->rotation = 0;
    entries_.push_back(entry);
    if (entry.matrix.input_signs) add_signs(EntryKind::kInputSigns, kInputSignsSuffix, tensor.cols);
    if (entry.matrix.output_signs) add_signs(EntryKind::kOutputSigns, kOutputSignsSuffix, tensor.rows);
  }

  // Each of Weaver's matrices that has a bias follows a norm, except for the second of an MLP.
  void add_vector(const TensorPlan& tensor, LalamoEntry entry, bool is_weavers) {
    const SourceSlice& slice = tensor.sources.front();
    if (is_weavers && tensor.role == TensorRole::kNorm) {
      const std::string name = slice.tensor.substr(0, slice.tensor.rfind('.')) + ".biases";
      norm_bias_ = file_.floats(name, slice.shape);
    }
    if (is_weavers && tensor.role == TensorRole::kBias && tensor.kind != "ffn.down.bias") {
      entry.matrix = last_matrix_;
      entry.shift = norm_bias_;
    }
    if (!entry.shift || file_.has(slice.tensor)) entry.values = file_.floats(slice.tensor, slice.shape);
    entry.transform = tensor.transform;
    entries_.push_back(std::move(entry));
  }

  const ImportPlan& plan_;
  LalamoFile& file_;
  Encoding quant_;
  bool keeps_codes_;
  LalamoMatrix last_matrix_;
  LalamoFloats norm_bias_;
  std::vector<LalamoEntry> entries_;
};

CodedValues joined_codes(const LalamoMatrix& matrix, const std::vector<RowRun>& runs, RangeBytes source) {
  CodedValues all(0, matrix.group);
  for (const RowRun& run : runs) {
    const CodedValues values = matrix.read_codes(run, source);
    append_all(all.codes, values.codes);
    append_all(all.scales, values.scales);
    append_all(all.biases, values.biases);
  }
  return all;
}

std::vector<float> vector_values(const LalamoEntry& entry, RowRun run, RangeBytes source) {
  std::vector<float> values = entry.values ? entry.values->read(run, source) : std::vector<float>(run.count);
  for (float& value : values) {
    if (entry.transform != Transform::kNone)
      value = entry.transform == Transform::kAddOne ? value + 1 : -std::exp(value);
  }
  if (!entry.shift) return values;
  const std::vector<float> shift = entry.shift->read({0, entry.matrix.cols}, source);
  const std::vector<float> weights = entry.matrix.read_weights(run, source);
  for (size_t row = 0; row < values.size(); ++row) {
    values[row] = static_cast<float>(
        std::inner_product(shift.begin(), shift.end(), &weights[row * shift.size()], double{values[row]}));
  }
  return values;
}

}  // namespace

uint64_t LalamoEntry::row_count() const {
  return std::transform_reduce(runs.begin(), runs.end(), uint64_t{0}, std::plus(), std::mem_fn(&RowRun::count));
}

std::vector<SourceRange> LalamoEntry::ranges(RowRun rows) const {
  if (kind == Kind::kInputSigns) return {matrix.input_signs.value()};
  std::vector<SourceRange> all;
  for (const RowRun& run : runs_within(runs, rows)) {
    if (kind == Kind::kCodes) append_all(all, matrix.code_ranges(run));
    if (kind == Kind::kWeights || shift) append_all(all, matrix.weight_ranges(run));
    if (kind == Kind::kOutputSigns) all.push_back(matrix.output_sign_range(run));
    if (values) all.push_back(values->range(run));
  }
  if (shift) all.push_back(shift->bytes);
  return all;
}

void LalamoEntry::convert(RowRun rows, RangeBytes source, std::span<std::byte> out) const {
  const std::vector<RowRun> parts = runs_within(runs, rows);
  if (kind == Kind::kCodes) return store_codes(plan.matrix.value(), joined_codes(matrix, parts, source), out);
  std::vector<float> all;
  if (kind == Kind::kInputSigns) all = read_lalamo_signs(source(matrix.input_signs.value()));
  for (const RowRun& run : parts) {
    if (kind == Kind::kWeights) append_all(all, matrix.read_weights(run, source));
    if (kind == Kind::kOutputSigns) append_all(all, read_lalamo_signs(source(matrix.output_sign_range(run))));
    if (kind == Kind::kVector) append_all(all, vector_values(*this, run, source));
  }
  if (kind == Kind::kWeights || kind == Kind::kVector) return store_floats(plan.matrix, all, out);
  std::ranges::fill(out, std::byte{0});
  for (size_t i = 0; i < all.size(); ++i) {
    if (all[i] < 0) out[i / CHAR_BIT] |= std::byte{1} << i % CHAR_BIT;
  }
}

std::optional<Encoding> lalamo_width(const ImportPlan& plan, LalamoFile& file) {
  std::map<int, int64_t> weights;  // By bits.
  for (const TensorPlan& tensor : plan.tensors) {
    if (tensor.role != TensorRole::kProjection) continue;
    weights[source_matrix(tensor, file).bits] += int64_t{tensor.rows} * tensor.cols;
  }
  const int bits = std::ranges::max_element(weights, {}, [](const auto& counted) { return counted.second; })->first;
  if (bits == 0) return std::nullopt;
  return bits == 4 ? Encoding::kQ4 : Encoding::kQ8;
}

std::vector<LalamoEntry> lalamo_entries(const ImportPlan& plan, LalamoFile& file, Encoding quant, bool keeps_codes) {
  return EntryLister(plan, file, quant, keeps_codes).list();
}

}  // namespace coppice
