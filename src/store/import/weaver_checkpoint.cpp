#include "store/import/weaver_checkpoint.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "format/torch_file.h"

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
    auto biases = std::make_unique<ComputedFile>();
    folded_ = &biases->values;
    checkpoint.shards.push_back({origin_, std::move(file)});
    checkpoint.shards.push_back({origin_, std::move(biases)});

    TensorMatcher matcher(plan, checkpoint, "its config");
    fold("output_norm", "proposal_in", matcher);
    fold("embed_norm", "token_in", matcher);
    fold("out_norm", "lm_head_query_in", matcher);
    for (size_t layer = 0; layer < plan.spec.layers.size(); ++layer) {
      const std::string block = fmt::format("blocks.{}.", layer);
      fold(block + "norm_attn", block + "qkv_proj", matcher);
      fold(block + "norm_mlp", block + "gate_up_proj", matcher);
    }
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

  // W (x + b) + c = W x + (W b + c)
  void fold(const std::string& norm, const std::string& linear, TensorMatcher& matcher) {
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
    matcher.place({linear + ".bias", FloatType::kF32, {{1, folded_->size() * sizeof(float)}}}, {rows});
    folded_->insert(folded_->end(), bias.begin(), bias.end());
    for (const std::string& name : {norm + ".bias", linear + ".bias", linear + ".weight"}) listed_.erase(name);
  }

  std::string origin_;
  SourceFile& file_;
  std::vector<float>* folded_ = nullptr;
  std::map<std::string, SafetensorsTensor> listed_;  // Those not yet placed.
};

}  // namespace

void add_weaver_if_there(Source& source, OpenedModel& dflash) {
  std::unique_ptr<SourceFile> file = source.open(kWeaverFile);
  if (!file) return;
  WeaverReader weaver(std::move(file), source.origin(kWeaverFile), dflash.model.plan.drafter.value());
  append_weaver(weaver.plan, Encoding::kQ4, dflash.model);
  Checkpoint& all = dflash.checkpoint;
  for (StoredTensor& tensor : weaver.checkpoint.tensors) {
    tensor.runs.front().shard += all.shards.size();
    all.tensors.push_back(std::move(tensor));
  }
  std::ranges::move(weaver.checkpoint.shards, std::back_inserter(all.shards));
}

}  // namespace coppice
