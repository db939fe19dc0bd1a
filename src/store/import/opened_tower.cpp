#include "store/import/opened_tower.h"

#include <nlohmann/json.hpp>

#include "store/gguf_names.h"
#include "store/import/gguf_checkpoint.h"
#include "store/import/safetensors_checkpoint.h"

namespace coppice {
namespace {

// A shard's published hash can only be checked by downloading all of it, and a tower may be a fiftieth of that.
constexpr uint64_t kLargestHashedShard = uint64_t{2} << 30;

class UnhashedFile final : public SourceFile {
 public:
  explicit UnhashedFile(std::unique_ptr<SourceFile> file) : file_(std::move(file)) {}

  uint64_t size() const override { return file_->size(); }
  std::string sha256() const override { return {}; }
  void stream(const std::vector<ByteRange>& ranges, const ByteSink& sink) override { file_->stream(ranges, sink); }
  std::string read(uint64_t begin, uint64_t end) override { return file_->read(begin, end); }

 private:
  std::unique_ptr<SourceFile> file_;
};

Json read_processor_settings(Source& source) {
  const Json whole = read_optional_json(source, "processor_config.json");
  if (whole.contains("image_processor")) return whole["image_processor"];
  const Json own = read_optional_json(source, "preprocessor_config.json");
  return own.is_null() ? Json::object() : own;
}

}  // namespace

PlannedModel plan_tower(Source& source, Encoding quant) {
  const std::string origin = source.origin(kConfigFile);
  std::string config = read_required_file(source, kConfigFile, kMaxSettingsBytes);
  PlannedModel tower = outline_model(
      source, plan_tower_import(parse_json(config, origin), read_processor_settings(source), origin), quant);
  tower.config = std::move(config);
  return tower;
}

OpenedModel open_tower(Source& source, const ModelInfo& model) {
  if (!source.variant().empty() || !has_safetensors(source))
    return open_gguf_model(source, {choose_mmproj_file(source, model.source)}, &model.spec);
  PlannedModel tower = plan_tower(source, Encoding::kQ8);
  Checkpoint checkpoint = open_safetensors_checkpoint(source, tower.plan, tower.config);
  for (Checkpoint::Shard& shard : checkpoint.shards) {
    if (shard.file->size() > kLargestHashedShard) shard.file = std::make_unique<UnhashedFile>(std::move(shard.file));
  }
  return {std::move(tower), std::move(checkpoint)};
}

}  // namespace coppice
