#include "model/families/common.h"
#include "model/families/families.h"

namespace coppice {

FamilyModel describe_mistral(const Config& config) {
  AttentionSpec attention = read_attention(config);
  attention.window = config.count("sliding_window", kMaxContext, 0);
  ModelSpec spec = read_plain_decoder(config, attention);
  const auto sliding = read_layer_kinds(config, {"full_attention", "sliding_attention"}, [](int) { return 1; });
  for (size_t i = 0; i < sliding.size(); ++i) std::get<AttentionSpec>(spec.layers[i].mixer).window *= sliding[i];
  return {.spec = spec, .conventions = {.stop_tokens = {"</s>"}}};
}

}  // namespace coppice
