#include <algorithm>

#include "model/families/common.h"
#include "model/families/families.h"

namespace coppice {
namespace {

TextConventions qwen3_conventions() {
  return {.plain = {.temperature = 0.7F, .top_k = 20, .top_p = 0.8F},
          .thinking = {.temperature = 0.6F, .top_k = 20, .top_p = 0.95F},
          .stop_tokens = {"<|im_end|>", "<|endoftext|>"}};
}

}  // namespace

FamilyModel describe_qwen3(const Config& config) {
  const bool mixture = config.text("model_type") == "qwen3_moe";
  AttentionSpec attention = read_attention(config);
  attention.head_norms = true;
  ModelSpec spec = read_plain_decoder(config, attention);
  read_optional_windows(config, mixture ? 0 : config.index("max_window_layers", kMaxLayers, 28), spec);
  if (!mixture) return {.spec = spec, .conventions = qwen3_conventions()};

  RoutedSpec routed = read_routed(config, "moe_intermediate_size");
  routed.renormalize = config.flag("norm_topk_prob", false);
  const int step = config.count("decoder_sparse_step", kMaxLayers, 1);
  const std::vector<int> dense_layers = config.indices("mlp_only_layers");
  for (int i = 0; i < std::ssize(spec.layers); ++i) {
    if ((i + 1) % step != 0 || std::ranges::count(dense_layers, i) > 0) continue;
    spec.layers[i].dense = {};
    spec.layers[i].routed = routed;
  }
  return {.spec = spec, .conventions = qwen3_conventions()};
}

void make_qwen3_embedder(const Config& config, std::optional<EmbedderSpec> stated, FamilyModel& model) {
  if (is_classifier(config)) stated = EmbedderSpec{Pooling::kLast, Scoring::kClassifier};
  if (!stated) return;
  if (stated->reranks()) {
    // The prompt that Qwen's rerankers were trained on.
    stated->frame = {
        "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
        "provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n<|im_start|>user\n<Instruct>: ",
        "\n<Query>: ", "\n<Document>: ", "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"};
    stated->instruction = "Given a web search query, retrieve relevant passages that answer the query";
  }
  if (stated->scoring != Scoring::kYesOrNo) model.spec.tied_head = true;  // It has no use for a head.
  model.embedder = std::move(stated);
  model.names = {{"scorer.classifier", "score.weight"}, {"scorer.classifier", "cls.output.weight"}};
  model.other_spellings = {{"model.", ""}};
  model.redundant = {"output."};
}

FamilyModel describe_qwen3_gguf(GgufConfig& gguf) {
  gguf["norm_topk_prob"] = true;  // The file does not say, and every published model does it.
  gguf.expect("expert_weights_norm", true);
  for (int layer = 0; layer < gguf.layers(); ++layer) {
    if (gguf.layer_has(layer, "ffn_up.weight")) gguf["mlp_only_layers"].push_back(layer);
  }
  FamilyModel model = describe_qwen3(gguf.config());
  if (gguf.has_tensor("cls.output.weight")) {
    make_qwen3_embedder(gguf.config(), EmbedderSpec{Pooling::kLast, Scoring::kTwoRows}, model);
  } else if (const std::optional<Pooling> pooling = gguf.pooling()) {
    make_qwen3_embedder(gguf.config(), EmbedderSpec{*pooling}, model);
  }
  return model;
}

}  // namespace coppice
