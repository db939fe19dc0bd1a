#include "api/engine_settings.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "decode/pass_costs.h"
#include "model/tower_spec.h"

namespace coppice {

std::span<const EngineSetting> engine_settings() {
  using Value = const SettingValue&;
  using Options = EngineOptions&;
  static const auto settings = std::to_array<EngineSetting>({
      {"device", "--device", device_choices(), "Where the model runs (default: a GPU, for as much as fits)",
       [](Value value, Options options) {
         options.device = value.text();
         check_device_choice(options.device, value.name());
       }},
      {"threads", "--threads", "N", "CPU threads (default: one for each fast core)",
       [](Value value, Options options) { options.threads = value.integer(1, 1024); }},
      {"context", "--ctx", "N", "The window in tokens (default: the longest that fits)",
       [](Value value, Options options) { options.context = value.integer(2, kMaxContext); }},
      {"memory", "--memory", "SIZE", "Limit for all memory, such as 2G (binary units; default: what is free)",
       [](Value value, Options options) { options.memory = value.bytes(); }},
      {"gpu_memory", "--gpu-memory", "SIZE", "Limit for the GPU's memory (default: what is free)",
       [](Value value, Options options) { options.gpu_memory = value.bytes(); }},
      {"kv", "--kv", "f16|q8", "How keys and values are cached; q8 is half the size and lossy (default: f16)",
       [](Value value, Options options) {
         const std::string type = value.text();
         if (type != "f16" && type != "q8") {
           fail(ErrorKind::kInvalidArgument, "{} must be f16 or q8, not \"{:.100}\"", value.name(), type);
         }
         options.kv_type = type == "q8" ? KvType::kQ8 : KvType::kF16;
       }},
      {"prefix_cache", "--prefix-cache", "SIZE|off",
       "Store prompts' states on disk, to outlast a restart (default: only saved chats', in 8G)",
       [](Value value, Options options) { options.prefix_bytes = value.is("off") ? 0 : value.bytes(); }},
      {"tower", "--tower", "auto|off|SOURCE",
       "The vision tower: a checkpoint or mmproj file (default: the model's own)",
       [](Value value, Options options) { options.tower = value.text(); }},
      {"image_tokens", "--image-tokens", "N",
       "The most tokens that a picture takes; fewer are quicker (default: the model's)",
       [](Value value, Options options) { options.image_tokens = value.integer(1, kMaxPictureTokens); }},
      {"tree_size", "--tree-size", "N", "Nodes in each pass (default: chosen by measurement)",
       [](Value value, Options options) { options.tree_size = value.integer(1, PassCosts::kMaxRows); }},
      {"skip_experts", "--skip-experts", "X",
       "Lossy: when streaming, leave out missing experts whose weight is below X",
       [](Value value, Options options) { options.skip_below = value.number(0, 1); }},
      {"parallel", "--parallel", "N", "Requests that share each pass (default: 8)",
       [](Value value, Options options) { options.parallel = value.integer(1, PassCosts::kMaxRows); }},
  });
  return settings;
}

const EngineSetting* find_engine_setting(std::string_view name) {
  const auto found = std::ranges::find(engine_settings(), name, &EngineSetting::name);
  return found == engine_settings().end() ? nullptr : &*found;
}

}  // namespace coppice
