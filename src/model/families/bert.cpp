#include "base/error.h"
#include "model/families/common.h"
#include "model/families/families.h"

// BERT, as an embedder or a reranker. Its norms follow each block, which is the same as replacing the residual by its
// norm before the next.
namespace coppice {
namespace {

const NameScheme& bert_names() {
  constexpr const char* kFirstNorm = "embeddings.LayerNorm.weight";
  static const NameRules kRules = {
      {"embedding", "embeddings.word_embeddings.weight"},
      {"embedding.positions", "embeddings.position_embeddings.weight"},
      {"embedding.types", "embeddings.token_type_embeddings.weight"},
      {.kind = "mixer.norm", .source = "output.LayerNorm.weight", .source_of_first = kFirstNorm},
      {.kind = "norm", .source = "output.LayerNorm.weight", .source_of_first = kFirstNorm},
      {"mixer.query", "attention.self.query.weight"},
      {"mixer.key", "attention.self.key.weight"},
      {"mixer.value", "attention.self.value.weight"},
      {"mixer.out", "attention.output.dense.weight"},
      {"ffn.norm", "attention.output.LayerNorm.weight"},
      {"ffn.up", "intermediate.dense.weight"},
      {"ffn.down", "output.dense.weight"},
      {"scorer.pooler", "pooler.dense.weight"},
      {"scorer.classifier", "classifier.weight"},
  };
  static const NameScheme kScheme{"encoder.layer.", kRules};
  return kScheme;
}

NameRules bert_gguf_names() {
  constexpr const char* kFirstNorm = "token_embd_norm.weight";
  return {
      {"embedding.positions", "position_embd.weight"},
      {"embedding.types", "token_types.weight"},
      {.kind = "mixer.norm", .source = "layer_output_norm.weight", .source_of_first = kFirstNorm},
      {.kind = "norm", .source = "layer_output_norm.weight", .source_of_first = kFirstNorm},
      {"ffn.norm", "attn_output_norm.weight"},
      {"scorer.pooler", "cls.weight"},
      {"scorer.classifier", "cls.output.weight"},
  };
}

FamilyModel read_bert(const Config& config, bool reranks) {
  config.choice("position_embedding_type", {"absolute"});
  if (config.flag("is_decoder", false))
    fail(ErrorKind::kUnsupported, "{}: BERT as a decoder is not supported", config.origin());
  const int width = config.count("hidden_size", kMaxWidth);
  FamilyModel model{plain_encoder(width, config.count("num_attention_heads", width),
                                  config.count("intermediate_size", kMaxWidth),
                                  config.count("num_hidden_layers", kMaxLayers),
                                  config.positive("layer_norm_eps", 1e-12), read_gelu(config, "hidden_act", "gelu"))};
  model.spec.vocab = config.count("vocab_size", kMaxVocab);
  model.spec.context = config.count("max_position_embeddings", kMaxWidth, 512);
  model.spec.token_types = config.count("type_vocab_size", kMaxTokenTypes, 2);
  model.spec.norms = NormKind::kLayerInPlace;
  model.embedder = reranks ? EmbedderSpec{Pooling::kFirst, Scoring::kPooler} : EmbedderSpec{};
  return model;
}

}  // namespace

FamilyModel describe_bert(const Config& config) {
  FamilyModel model = read_bert(config, is_classifier(config));
  model.scheme = &bert_names();
  model.other_spellings = {
      {"LayerNorm.weight", "LayerNorm.gamma"}, {"LayerNorm.bias", "LayerNorm.beta"}, {"", "bert."}};
  model.redundant = {"embeddings.position_ids", "bert.embeddings.position_ids", "pooler.", "bert.pooler.", "cls."};
  return model;
}

FamilyModel describe_bert_gguf(GgufConfig& gguf) {
  const bool reranks = gguf.has_tensor("cls.output.weight");
  if (reranks && !gguf.has_tensor("cls.weight")) {
    fail(ErrorKind::kUnsupported,
         "{}: the reranker's pooler is missing, without which its scores are wrong; use its safetensors",
         gguf.config().origin());
  }
  gguf.copy("attention.layer_norm_epsilon", "layer_norm_eps");
  FamilyModel model = read_bert(gguf.config(), reranks);
  if (!reranks) model.embedder = EmbedderSpec{gguf.pooling().value_or(Pooling::kMean)};
  model.names = bert_gguf_names();
  return model;
}

}  // namespace coppice
