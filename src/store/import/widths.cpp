#include "store/import/widths.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "format/affine.h"

namespace coppice {
namespace {

bool holds_codes(Encoding encoding, const SourceType& type) {
  const std::optional<CodeShape> shape = code_shape(type);
  return shape && shape->bits <= (encoding == Encoding::kQ8 ? 8 : 4) && shape->group % group_cols(encoding) == 0;
}

// Nothing for a checkpoint of floats.
std::optional<Encoding> own_width(const ImportPlan& plan, const Checkpoint& checkpoint) {
  bool quantised = false;
  int64_t narrow_lead = 0;
  for (size_t index = 0; index < plan.tensors.size(); ++index) {
    const TensorPlan& tensor = plan.tensors[index];
    const SourceType& type = checkpoint.tensors[index].type;
    quantised = quantised || code_shape(type);
    if (tensor.role != TensorRole::kProjection) continue;
    narrow_lead += int64_t{holds_codes(Encoding::kQ4G32, type) ? 1 : -1} * tensor.rows * tensor.cols;
  }
  if (!quantised) return std::nullopt;
  return narrow_lead > 0 ? Encoding::kQ4 : Encoding::kQ8;
}

// The blocks run a layer's gate and up together, and all its experts alike, so those must share a layout.
std::pair<int, std::string> layout_group(const TensorPlan& tensor) {
  const bool is_up = tensor.kind.ends_with(".up");
  return {tensor.layer + (tensor.is_drafters() ? 2 * kMaxLayers : 0),
          is_up ? tensor.kind.substr(0, tensor.kind.size() - 2) + "gate" : tensor.kind};
}

std::optional<MatrixLayout> layout_from_codes(const TensorPlan& tensor, const std::vector<SourceType>& group,
                                              Encoding own, Encoding quant) {
  if (!tensor.is_matrix() || tensor.role == TensorRole::kSteering || quant == Encoding::kF16) {
    return stored_layout(tensor, quant);
  }
  const std::optional<MatrixLayout> rounded = stored_layout(tensor, quant == own ? Encoding::kQ8 : quant);
  for (const Encoding encoding : {Encoding::kQ4G64, Encoding::kQ4G32, Encoding::kQ8}) {
    const bool allowed =
        encoding == Encoding::kQ8 ? rounded && rounded->encoding == encoding : quant == own || quant == Encoding::kQ4;
    if (allowed && std::ranges::all_of(group, [&](const SourceType& type) { return holds_codes(encoding, type); })) {
      return MatrixLayout{tensor.rows, tensor.cols, encoding, std::nullopt};
    }
  }
  return rounded;
}

std::string describe_cost(const ImportPlan& plan, const Checkpoint& checkpoint, const WidthChoice& choice) {
  double before = 0;
  double after = 0;
  std::set<std::string> widened;
  for (size_t index = 0; index < plan.tensors.size(); ++index) {
    const std::optional<MatrixLayout>& layout = choice.layouts[index];
    if (!layout) continue;
    const StoredTensor& stored = checkpoint.tensors[index];
    uint64_t bytes = 0;
    for (const SourceRange& range : stored.ranges(0, uint64_t{1} * layout->rows * layout->cols)) {
      bytes += range.end - range.begin;
    }
    before += static_cast<double>(bytes);
    after += static_cast<double>(layout->bytes());
    if (layout->encoding != Encoding::kF16 && layout->bytes() > bytes) {
      widened.insert(fmt::format("{} as {}", source_type_name(stored.type), to_string(layout->encoding)));
    }
  }
  if (widened.empty() || after < before * 1.005) return {};
  return fmt::format("to lose next to nothing, its weights take {:.0f}% more room than in the source ({})",
                     100 * (after / before - 1), fmt::join(widened, ", "));
}

}  // namespace

WidthChoice choose_widths(const ImportPlan& plan, const Checkpoint& checkpoint, std::optional<Encoding> asked) {
  const std::optional<Encoding> own = own_width(plan, checkpoint);
  WidthChoice choice;
  choice.quant = asked.value_or(own.value_or(Encoding::kQ4));
  if (!own) {
    for (const TensorPlan& tensor : plan.tensors) choice.layouts.push_back(stored_layout(tensor, choice.quant));
    return choice;
  }
  std::map<std::pair<int, std::string>, std::vector<SourceType>> groups;
  for (size_t index = 0; index < plan.tensors.size(); ++index) {
    groups[layout_group(plan.tensors[index])].push_back(checkpoint.tensors[index].type);
  }
  for (const TensorPlan& tensor : plan.tensors) {
    choice.layouts.push_back(layout_from_codes(tensor, groups[layout_group(tensor)], *own, choice.quant));
  }
  if (choice.quant == *own) {
    choice.note = describe_cost(plan, checkpoint, choice);
  } else if (choice.quant == Encoding::kQ4) {
    choice.note = "its source was already quantised, so it has been rounded twice; a BF16 source loses less";
  } else {
    choice.note = "its source was already quantised, so the extra width adds size and no accuracy";
  }
  return choice;
}

bool takes_codes(const MatrixLayout& layout) { return layout.encoding != Encoding::kF16 && !layout.rotation; }

}  // namespace coppice
