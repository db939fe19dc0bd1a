#include "store/import/safetensors_checkpoint.h"

#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

#include "base/error.h"
#include "model/families/config.h"

namespace coppice {
namespace {

constexpr const char* kWeightsFile = "model.safetensors";
constexpr std::string_view kBlocksSuffix = "_blocks";  // Of OpenAI's MXFP4 codes,
constexpr std::string_view kScalesSuffix = "_scales";  // and of their scales.
constexpr const char* kIndexFile = "model.safetensors.index.json";

std::vector<Checkpoint::Shard> open_shards(Source& source) {
  std::vector<Checkpoint::Shard> shards;
  if (auto file = source.open(kWeightsFile)) {
    shards.push_back({source.origin(kWeightsFile), std::move(file)});
    return shards;
  }
  const std::optional<std::string> index = source.read(kIndexFile, kMaxSafetensorsHeaderBytes);
  if (!index) {
    fail(ErrorKind::kNotFound, "{} has neither {} nor {}: only safetensors and GGUF weights can be imported",
         source.name(), kWeightsFile, kIndexFile);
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
  return parse_safetensors_header(read_safetensors_header(*shard.file, shard.origin), shard.file->size(), shard.origin);
}

// MLX's defaults, with overrides keyed by module. Other tools' quantisation is refused by name.
std::optional<Config> read_mlx_settings(const Config& config) {
  std::optional<Config> settings = config.object("quantization");
  if (!settings) settings = config.object("quantization_config");
  if (!settings) return std::nullopt;
  if (settings->text("quant_method", "") == "mxfp4") return std::nullopt;  // The tensors tell all of that.
  if (settings->has("quant_method")) {
    fail(ErrorKind::kUnsupported,
         "{}: quant_method \"{:.40}\" is not supported; use the model's BF16, MLX or GGUF version", settings->origin(),
         settings->text("quant_method"));
  }
  settings->choice("mode", {"affine", "mxfp4"});
  return settings;
}

class SafetensorsReader {
 public:
  SafetensorsReader(Source& source, const ImportPlan& plan, std::string_view config)
      : plan_(plan),
        config_(parse_json(config, source.origin("config.json"))),
        mlx_(read_mlx_settings({config_, source.origin("config.json")})),
        checkpoint_{open_shards(source), {}},
        matcher_(plan, checkpoint_, "config.json") {
    for (size_t shard = 0; shard < checkpoint_.shards.size(); ++shard) list_tensors(shard);
    for (const auto& [name, tensor] : listed_) {
      if (tensor.type == "U32" && name.ends_with(".weight") && mlx_) {
        place_mlx_matrix(tensor, *mlx_);
      } else if (tensor.type == "U8" && name.ends_with(kBlocksSuffix)) {
        place_mxfp4_blocks(tensor);
      } else if (!is_beside_codes(name)) {
        matcher_.place({name, plain_type_of(tensor), {{tensor.shard, tensor.offset}}}, tensor.shape);
      }
    }
    matcher_.finish(source.name());
    skip_shifts_made_by_mlx();
  }

  Checkpoint take() { return std::move(checkpoint_); }

 private:
  struct Listed : SafetensorsTensor {
    size_t shard;
  };

  static std::string module_of(const std::string& name) { return name.substr(0, name.rfind('.')); }

  void list_tensors(size_t shard) {
    const std::string& origin = checkpoint_.shards[shard].origin;
    for (const SafetensorsTensor& tensor : read_shard_header(checkpoint_.shards[shard])) {
      if (tensor.type == "U32" && !mlx_) {
        fail(ErrorKind::kCorrupt, "{}: tensor {} holds codes, but config.json has no \"quantization\"", origin,
             tensor.name);
      }
      // Of MLX's files, an MTP head too is left out: see skip_shifts_made_by_mlx.
      if (mlx_ && !plan_.is_drafter && plan_.is_unneeded(canonical_tensor_name(tensor.name))) continue;
      if (matcher_.is_wanted(tensor.name) && !listed_.emplace(tensor.name, Listed{tensor, shard}).second) {
        fail(ErrorKind::kCorrupt, "{}: tensor {} is also in another shard", origin, tensor.name);
      }
    }
  }

  bool is_beside_codes(const std::string& name) const {
    if (name.ends_with(kScalesSuffix)) return listed_.contains(name.substr(0, name.rfind('_')).append(kBlocksSuffix));
    if (!mlx_ || !(name.ends_with(".scales") || name.ends_with(".biases"))) return false;
    const auto codes = listed_.find(module_of(name) + ".weight");
    return codes != listed_.end() && codes->second.type == "U32";
  }

  FloatType float_type_of(const Listed& tensor) const {
    const std::optional<FloatType> type = parse_float_type(tensor.type);
    if (!type) {
      fail(ErrorKind::kUnsupported,
           "{}: tensor {} is {}, and only BF16, F16, F32, MXFP4 and MLX's affine codes can be imported",
           checkpoint_.shards[tensor.shard].origin, tensor.name, tensor.type);
    }
    return *type;
  }

  // Only a list of token ids may be of integers.
  SourceType plain_type_of(const Listed& tensor) const {
    const auto is_this_list = [&](const TensorPlan& planned) {
      return planned.role == TensorRole::kTokens && planned.sources.front().tensor == tensor.name &&
             tensor.size == uint64_t{tensor.type == "I64" ? 8U : 4U} * planned.cols;
    };
    if ((tensor.type == "I64" || tensor.type == "I32") && std::ranges::any_of(plan_.tensors, is_this_list)) {
      return IntegerType{tensor.type == "I64" ? 8 : 4};
    }
    return float_type_of(tensor);
  }

  const Listed& beside(const Listed& codes, std::string_view suffix) const {
    const std::string name = codes.name.substr(0, codes.name.rfind(suffix.front())).append(suffix);
    const auto found = listed_.find(name);
    if (found == listed_.end()) {
      fail(ErrorKind::kCorrupt, "{}: tensor {} is missing", checkpoint_.shards[codes.shard].origin, name);
    }
    return found->second;
  }

  // `expected` is the shape that the codes must have beside these scales.
  void place_mxfp4(const Listed& codes, const Listed& scales, const std::vector<uint64_t>& expected) {
    std::vector<uint64_t> shape = scales.shape;
    const uint64_t blocks = std::accumulate(shape.begin(), shape.end(), uint64_t{1}, std::multiplies());
    if (shape.empty() || scales.type != "U8" || scales.size != blocks || codes.shape != expected ||
        codes.size != scales.size * kMxfp4CodeBytes) {
      fail(ErrorKind::kCorrupt, "{}: tensor {} and its scales do not hold MXFP4 blocks",
           checkpoint_.shards[codes.shard].origin, codes.name);
    }
    shape.back() *= 2 * kMxfp4CodeBytes;
    matcher_.place(
        {codes.name, find_gguf_type(kMxfp4TypeId), {{codes.shard, codes.offset}, {scales.shard, scales.offset}}},
        shape);
  }

  void place_mxfp4_blocks(const Listed& codes) {
    const Listed& scales = beside(codes, kScalesSuffix);
    std::vector<uint64_t> expected = scales.shape;
    expected.push_back(kMxfp4CodeBytes);
    place_mxfp4(codes, scales, expected);
  }

  static MlxType mlx_type_of(const Config& own, const Config& defaults, FloatType floats) {
    return {own.count("bits", 8, defaults.count("bits", 8)),
            own.count("group_size", kMaxWidth, defaults.count("group_size", kMaxWidth)), floats};
  }

  void place_mlx_matrix(const Listed& codes, const Config& settings) {
    const Listed& scales = beside(codes, ".scales");
    const std::string key = module_of(codes.name);
    const Config own = settings.is_object(key.c_str()) ? settings.object(key.c_str()).value_or(settings) : settings;
    if (own.choice("mode", {"affine", "mxfp4"}) == "mxfp4") {
      std::vector<uint64_t> expected = scales.shape;
      if (!expected.empty()) expected.back() *= kMxfp4CodeBytes / sizeof(uint32_t);
      return place_mxfp4(codes, scales, expected);
    }
    const Listed& biases = beside(codes, ".biases");
    const MlxType type = mlx_type_of(own, settings, float_type_of(scales));
    std::vector<uint64_t> shape = scales.shape;
    std::vector<uint64_t> words = shape;
    if (!shape.empty()) {
      shape.back() *= type.group;
      words.back() = shape.back() * type.bits / 32;
    }
    const uint64_t groups = scales.size / float_type_bytes(type.floats);
    if (shape.empty() || type.group % 32 != 0 || codes.shape != words ||
        codes.size != groups * type.group * type.bits / 8 || biases.shape != scales.shape ||
        biases.type != scales.type) {
      fail(ErrorKind::kCorrupt,
           "{}: tensor {} and its scales and biases do not hold {}-bit codes in groups of {}, as config.json says",
           checkpoint_.shards[codes.shard].origin, codes.name, type.bits, type.group);
    }
    matcher_.place(
        {codes.name, type, {{codes.shard, codes.offset}, {scales.shard, scales.offset}, {biases.shard, biases.offset}}},
        shape);
  }

  // MLX adds the one to such norms as it converts a model. The only trace is that it also turns convolutions from
  // [channels, 1, taps] to [channels, taps, 1]. Converters differ in what they do to an MTP head's norms, so that is
  // left out.
  void skip_shifts_made_by_mlx() {
    const auto taps = std::ranges::find(plan_.tensors, TensorRole::kTaps, &TensorPlan::role);
    if (taps == plan_.tensors.end()) return;
    const std::vector<uint64_t>& shape = listed_.at(checkpoint_.tensors[taps - plan_.tensors.begin()].name).shape;
    if (shape.size() != 3 || shape[1] == 1) return;
    if (plan_.drafter) checkpoint_.drafter_fault = "";
    for (StoredTensor& tensor : checkpoint_.tensors) {
      if (tensor.transform == Transform::kAddOne) tensor.transform = Transform::kNone;
    }
  }

  const ImportPlan& plan_;
  Json config_;
  std::optional<Config> mlx_;
  Checkpoint checkpoint_;
  TensorMatcher matcher_;
  std::map<std::string, Listed> listed_;
};

}  // namespace

std::string read_safetensors_header(SourceFile& file, std::string_view origin) {
  const std::string prefix = file.read(0, std::min<uint64_t>(kSafetensorsPrefixBytes, file.size()));
  return file.read(prefix.size(), prefix.size() + safetensors_header_size(prefix, file.size(), origin));
}

bool has_safetensors(Source& source) {
  return source.open(kWeightsFile) || source.read(kIndexFile, kMaxSafetensorsHeaderBytes);
}

Checkpoint open_safetensors_checkpoint(Source& source, const ImportPlan& plan, std::string_view config) {
  return SafetensorsReader(source, plan, config).take();
}

}  // namespace coppice
