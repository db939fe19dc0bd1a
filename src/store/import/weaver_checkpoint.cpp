#include "store/import/weaver_checkpoint.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "format/torch_file.h"
#include "store/woven_source.h"

namespace coppice {
namespace {

constexpr const char* kWeaverFile = "weaver.pth";

// Floats that the importer has worked out, to be read as if they were one more file.
class ComputedFile final : public SourceFile {
 public:
  uint64_t size() const override { return values.size() * sizeof(float); }
  std::string sha256() const override { return {}; }
  void stream(const std::vector<ByteRange>& ranges, const ByteSink& sink) override {
    for (const auto [begin, end] : ranges) sink(std::as_bytes(std::span(values)).subspan(begin, end - begin));
  }

  std::vector<float> values;
};

class WeaverReader {
 public:
  WeaverReader(std::unique_ptr<SourceFile> file, std::string origin, const DrafterSpec& dflash)
      : origin_(std::move(origin)), file_(*file) {
    const TorchFile torch =
        read_torch_file([&](uint64_t begin, uint64_t end) { return file_.read(begin, end); }, file_.size(), origin_);
    plan = plan_weaver_import(torch.config, dflash, origin_);
    for (const SafetensorsTensor& tensor : torch.tensors) listed_[tensor.name] = tensor;
    auto computed = std::make_unique<ComputedFile>();
    computed_ = &computed->values;
    checkpoint.shards.push_back({origin_, std::move(file)});
    checkpoint.shards.push_back({origin_, std::move(computed)});

    TensorMatcher matcher(plan, checkpoint, "its config");
    const WeaverSpec& weaver = plan.drafter.value().weaver.value();
    fold("output_norm", {"proposal_in"}, matcher);
    fold("embed_norm", {"token_in"}, matcher);
    fold("out_norm", {"lm_head_query_in"}, matcher);
    for (size_t layer = 0; layer < plan.spec.layers.size(); ++layer) {
      const std::string block = fmt::format("blocks.{}.", layer);
      if (listed_.contains(block + "q_proj.weight")) {
        fold(block + "norm_attn", {block + "q_proj", block + "k_proj", block + "v_proj"}, matcher);
      } else {
        fold(block + "norm_attn", {block + "qkv_proj"}, matcher);
      }
      fold(block + "norm_mlp", {block + (weaver.learned_positions ? "fc1" : "gate_up_proj")}, matcher);
      if (weaver.learned_positions) add_ones(block + "ones", weaver.stack, matcher);
    }
    if (weaver.learned_positions) turn_positions(weaver, matcher);
    for (const auto& [name, tensor] : listed_) {
      matcher.place({name, parse_float_type(tensor.type).value(), {{0, tensor.offset}}}, tensor.shape);
    }
    matcher.finish(origin_);
  }

  ImportPlan plan;
  Checkpoint checkpoint;

 private:
  const SafetensorsTensor& tensor(const std::string& name) const {
    if (!listed_.contains(name)) fail(ErrorKind::kCorrupt, "{}: tensor {} is missing", origin_, name);
    return listed_.at(name);
  }

  std::vector<float> floats(const SafetensorsTensor& tensor) const {
    const FloatType type = parse_float_type(tensor.type).value();
    const std::string bytes = file_.read(tensor.offset, tensor.offset + tensor.size);
    std::vector<float> values(bytes.size() / float_type_bytes(type));
    widen_floats(type, std::as_bytes(std::span(bytes)), values);
    return values;
  }

  void place_computed(const std::string& name, const std::vector<uint64_t>& shape, const std::vector<float>& values,
                      TensorMatcher& matcher) {
    matcher.place({name, FloatType::kF32, {{1, computed_->size() * sizeof(float)}}}, shape);
    computed_->insert(computed_->end(), values.begin(), values.end());
  }

  void add_ones(const std::string& linear, const ModelSpec& stack, TensorMatcher& matcher) {
    const uint64_t rows = stack.layers.front().dense.width;
    const uint64_t cols = stack.width;
    place_computed(linear + ".weight", {rows, cols}, std::vector<float>(rows * cols), matcher);
    place_computed(linear + ".bias", {rows}, std::vector<float>(rows, 1), matcher);
  }

  // A column for each depth.
  void turn_positions(const WeaverSpec& weaver, TensorMatcher& matcher) {
    const uint64_t width = weaver.stack.width;
    const uint64_t depth = weaver.depth;
    const SafetensorsTensor& table = tensor("pos_emb");
    if (table.shape.size() != 2 || table.shape[0] < depth || table.shape[1] != width) {
      fail(ErrorKind::kCorrupt, "{}: pos_emb does not have {} rows of {}", origin_, depth, width);
    }
    const std::vector<float> rows = floats(table);
    std::vector<float> turned(width * depth);
    for (size_t i = 0; i < turned.size(); ++i) turned[i] = rows[i % depth * width + i / depth];
    place_computed("pos_emb", {width, depth}, turned, matcher);
    listed_.erase("pos_emb");
  }

  void fold(const std::string& norm, const std::vector<std::string>& linears, TensorMatcher& matcher) {
    for (const std::string& linear : linears) fold_into(linear, norm, matcher);
    listed_.erase(norm + ".bias");
  }

  // W (x + b) + c = W x + (W b + c)
  void fold_into(const std::string& linear, const std::string& norm, TensorMatcher& matcher) {
    const SafetensorsTensor& matrix = tensor(linear + ".weight");
    matcher.place({matrix.name, parse_float_type(matrix.type).value(), {{0, matrix.offset}}}, matrix.shape);
    const std::vector<float> weights = floats(matrix);
    const std::vector<float> shift = floats(tensor(norm + ".bias"));
    const size_t rows = matrix.shape.empty() ? 0 : matrix.shape.front();
    std::vector<float> bias =
        listed_.contains(linear + ".bias") ? floats(tensor(linear + ".bias")) : std::vector<float>(rows);
    if (bias.size() != rows || rows * shift.size() != weights.size()) {
      fail(ErrorKind::kCorrupt, "{}: the biases of {} and {} do not fit {}", origin_, norm, linear, matrix.name);
    }
    for (size_t row = 0; row < rows; ++row) {
      bias[row] = static_cast<float>(
          std::inner_product(shift.begin(), shift.end(), &weights[row * shift.size()], double{bias[row]}));
    }
    place_computed(linear + ".bias", {rows}, bias, matcher);
    for (const char* part : {".bias", ".weight"}) listed_.erase(linear + part);
  }

  std::string origin_;
  SourceFile& file_;
  std::vector<float>* computed_ = nullptr;
  std::map<std::string, SafetensorsTensor> listed_;  // Those not yet placed.
};

std::string weaver_file_of(Source& source) {
  if (source.open(kWeaverFile)) return kWeaverFile;
  std::vector<std::string> names = source.list();
  std::erase_if(names, std::not_fn(is_weaver_file));
  if (names.size() > 1) {
    fail(ErrorKind::kInvalidArgument, "{} has more than one Weaver, such as {} and {}", source.name(), names[0],
         names[1]);
  }
  return names.empty() ? "" : names.front();
}

}  // namespace

void add_weaver_if_there(Source& source, OpenedModel& dflash) {
  const std::string name = weaver_file_of(source);
  if (name.empty()) return;
  std::unique_ptr<SourceFile> file = source.open(name);
  if (!file) fail(ErrorKind::kNotFound, "{} is listed, but missing", source.origin(name));
  WeaverReader weaver(std::move(file), source.origin(name), dflash.model.plan.drafter.value());
  append_weaver(weaver.plan, Encoding::kQ4, dflash.model);
  Checkpoint& all = dflash.checkpoint;
  for (StoredTensor& tensor : weaver.checkpoint.tensors) {
    tensor.runs.front().shard += all.shards.size();
    all.tensors.push_back(std::move(tensor));
  }
  std::ranges::move(weaver.checkpoint.shards, std::back_inserter(all.shards));
}

}  // namespace coppice
