#include "store/import/widths.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>
#include <set>

#include "format/centred.h"

namespace coppice {
namespace {

// The narrowest encoding that holds any codes of that shape, with any scales and biases.
std::optional<Encoding> encoding_for(int bits, int group) {
  if (group % kBlockCols == 0 && bits != 5) return bits < 5 ? Encoding::kQ4G64 : Encoding::kQ8;
  if (group % (kBlockCols / 2) == 0 && bits <= 5) return bits < 5 ? Encoding::kQ4G32 : Encoding::kQ5;
  return std::nullopt;
}

std::optional<Encoding> own_encoding(const SourceType& type) {
  if (const auto* blocks = std::get_if<const GgufType*>(&type)) return (*blocks)->encoding;
  const std::optional<CodeShape> shape = code_shape(type);
  return shape ? encoding_for(shape->bits, shape->group) : std::nullopt;
}

// The quant that a source type counts as. Codes that no encoding holds get three more bits, as far as there are any.
Encoding own_quant(const SourceType& type) {
  if (const std::optional<Encoding> encoding = own_encoding(type)) return quant_of(*encoding);
  const std::optional<CodeShape> shape = code_shape(type);
  return shape && shape->bits <= 2 ? Encoding::kQ5 : Encoding::kQ8;
}

// That of most of the weights. Nothing for a checkpoint of floats.
std::optional<Encoding> own_quant(const ImportPlan& plan, const Checkpoint& checkpoint) {
  bool quantised = false;
  std::map<Encoding, int64_t> weights;
  for (size_t index = 0; index < plan.tensors.size(); ++index) {
    const TensorPlan& tensor = plan.tensors[index];
    const SourceType& type = checkpoint.tensors[index].type;
    quantised = quantised || code_shape(type);
    if (tensor.role == TensorRole::kProjection) weights[own_quant(type)] += int64_t{tensor.rows} * tensor.cols;
  }
  if (!quantised || weights.empty()) return std::nullopt;
  return std::ranges::max_element(weights, {}, [](const auto& entry) { return entry.second; })->first;
}

// The blocks run a layer's gate and up together, and all its experts alike, so those must share a layout.
std::string shared_kind(const TensorPlan& tensor) {
  const std::string kind =
      tensor.kind.ends_with(".up") ? tensor.kind.substr(0, tensor.kind.size() - 2) + "gate" : tensor.kind;
  return tensor.is_drafters() ? std::string(kDrafterPrefix) + kind : kind;
}

// The narrowest encoding that holds the codes of all these types.
std::optional<Encoding> shared_encoding(const std::vector<SourceType>& types) {
  std::set<std::optional<Encoding>> encodings;
  int bits = 0;
  int group = 0;
  for (const SourceType& type : types) {
    const std::optional<CodeShape> shape = code_shape(type);
    if (!shape) return std::nullopt;
    encodings.insert(own_encoding(type));
    bits = std::max(bits, shape->bits);
    group = std::gcd(group, shape->group);
  }
  return encodings.size() == 1 ? *encodings.begin() : encoding_for(bits, group);
}

// For types whose codes cannot be kept, the quant that rounds them with next to no loss.
Encoding wider_quant(const std::vector<SourceType>& types) {
  Encoding widest = Encoding::kQ5;
  for (const SourceType& type : types) {
    const Encoding own = own_quant(type);
    const Encoding two_bits_wider = own == Encoding::kQ4 ? Encoding::kQ6 : Encoding::kQ8;
    widest = std::min(widest, own_encoding(type) ? two_bits_wider : own);
  }
  return widest;
}

MatrixLayout unrotated(const TensorPlan& tensor, Encoding encoding) {
  return {tensor.rows, tensor.cols, encoding, std::nullopt};
}

// `types` are those of all the tensors that share its layout. A lesser Encoding is a wider one.
std::optional<MatrixLayout> layout_from_codes(const TensorPlan& tensor, const std::vector<SourceType>& types,
                                              Encoding own, Encoding quant) {
  const std::optional<MatrixLayout> rounded = stored_layout(tensor, quant);
  if (!rounded || rounded->encoding == Encoding::kF16) return rounded;
  const std::optional<Encoding> kept = shared_encoding(types);
  if (quant == own)
    return kept ? unrotated(tensor, *kept) : default_layout(tensor.rows, tensor.cols, wider_quant(types));
  const bool keeps =
      kept && (quant_of(*kept) == rounded->encoding || (quant > own && quant_of(*kept) > rounded->encoding));
  return keeps ? unrotated(tensor, *kept) : rounded;
}

// The kinds of matrix whose floats lie on Q4_0's levels, judged by the first tile of the first of each. Rotating them
// would waste the training that put them there. Only one tile is read of any other checkpoint.
std::set<std::string> kinds_trained_for_q4(const ImportPlan& plan, const Checkpoint& checkpoint) {
  std::set<std::string> seen;
  std::set<std::string> trained;
  for (const TensorRole role : {TensorRole::kProjection, TensorRole::kVocabulary}) {
    for (size_t index = 0; index < plan.tensors.size(); ++index) {
      const TensorPlan& tensor = plan.tensors[index];
      if (tensor.role != role || !seen.insert(shared_kind(tensor)).second) continue;
      const int rows = std::min(tensor.rows, std::max(tensor.paired_head, kTileRows));
      if (tensor.cols % (kBlockCols / 2) == 0 && lies_on_q4s_levels(checkpoint.read_floats(plan, index, rows))) {
        trained.insert(shared_kind(tensor));
      }
      if (trained.empty()) return {};
    }
  }
  return trained;
}

WidthChoice widths_for_floats(const ImportPlan& plan, const Checkpoint& checkpoint, Encoding quant) {
  const auto trained = quant == Encoding::kQ4 ? kinds_trained_for_q4(plan, checkpoint) : std::set<std::string>();
  WidthChoice choice;
  choice.quant = quant;
  for (const TensorPlan& tensor : plan.tensors) {
    const bool is_trained = trained.contains(shared_kind(tensor));
    choice.layouts.push_back(is_trained ? unrotated(tensor, Encoding::kQ4S) : stored_layout(tensor, quant));
  }
  if (!trained.empty()) choice.note = "its weights were trained for 4 bits, and keep those levels";
  return choice;
}

// Of the source's size. Less than this, for a tensor or for all the weights, goes unmentioned.
constexpr uint64_t kNotablePercent = 107;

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
    if (layout->encoding != Encoding::kF16 && 100 * layout->bytes() > kNotablePercent * bytes) {
      widened.insert(fmt::format("{} as {}", source_type_name(stored.type), to_string(layout->encoding)));
    }
  }
  if (widened.empty() || 100 * after < kNotablePercent * before) return {};
  return fmt::format("to lose next to nothing, its weights take {:.0f}% more room than in the source ({})",
                     100 * (after / before - 1), fmt::join(widened, ", "));
}

}  // namespace

WidthChoice choose_widths(const ImportPlan& plan, const Checkpoint& checkpoint, std::optional<Encoding> asked) {
  const std::optional<Encoding> own = own_quant(plan, checkpoint);
  if (!own) return widths_for_floats(plan, checkpoint, asked.value_or(plan.usual_quant()));
  WidthChoice choice;
  choice.quant = asked.value_or(*own);
  std::map<std::pair<int, std::string>, std::vector<SourceType>> groups;
  const auto group_of = [&](const TensorPlan& tensor) -> auto& { return groups[{tensor.layer, shared_kind(tensor)}]; };
  for (size_t index = 0; index < plan.tensors.size(); ++index) {
    group_of(plan.tensors[index]).push_back(checkpoint.tensors[index].type);
  }
  for (const TensorPlan& tensor : plan.tensors) {
    choice.layouts.push_back(layout_from_codes(tensor, group_of(tensor), *own, choice.quant));
  }
  choice.note =
      choice.quant == *own ? describe_cost(plan, checkpoint, choice) : describe_other_width(*own, choice.quant);
  return choice;
}

std::string describe_other_width(Encoding own, Encoding asked) {
  return asked > own ? "its source was already quantised, so it has been rounded twice; a BF16 source loses less"
                     : "its source was already quantised, so the extra width adds size and no accuracy";
}

bool takes_codes(const MatrixLayout& layout, const SourceType& type) {
  return layout.encoding != Encoding::kF16 && !layout.rotation && code_shape(type);
}

}  // namespace coppice
