#pragma once

#include <nlohmann/json.hpp>

#include "format/packed_writer.h"
#include "format/random_values.h"
#include "format/support.h"
#include "model/family.h"
#include "model/model.h"
#include "model/model_info.h"

namespace coppice {

constexpr int kTinyVocab = 100;

inline Json tiny_config() {
  return parse_json(R"({"model_type": "llama", "vocab_size": 100, "hidden_size": 72, "intermediate_size": 100,
      "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 20,
      "attention_bias": true, "mlp_bias": true, "max_position_embeddings": 2000})",
                    "config.json");
}

// Writes a small Llama with every parameter random. `info` brings all but the spec.
inline void write_tiny_model(const std::filesystem::path& path, Encoding quant, unsigned seed, ModelInfo info = {},
                             const std::string& tokenizer = "none") {
  const ImportPlan plan = plan_import(tiny_config(), "config.json");
  info.spec = plan.spec;
  std::mt19937 random(seed);
  std::vector<std::string> contents = {serialize_model_info(info), tokenizer};
  std::vector<EntryPlan> entries = {{kInfoEntry, contents[0].size(), {}}, {kTokenizerEntry, tokenizer.size(), {}}};
  for (const TensorPlan& tensor : plan.tensors) {
    const auto values =
        normal_values(random, tensor.rows * tensor.cols, 0.2F, tensor.role == TensorRole::kNorm ? 1 : 0);
    const auto layout = stored_layout(tensor, quant);
    const auto tiles = layout ? packed_matrix(*layout, values) : std::vector<std::byte>();
    const auto bytes = layout ? std::span(tiles) : std::as_bytes(std::span(values));
    contents.emplace_back(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    entries.push_back({tensor.name, bytes.size(), layout});
  }
  const File file = File::open_to_write(path);
  PackedWriter writer(file, lay_out_entries(entries));
  for (size_t i = 0; i < contents.size(); ++i) writer.write_entry(i, contents[i]);
  writer.finish();
}

inline std::unique_ptr<Model> tiny_model(Backend& backend, Encoding quant = Encoding::kQ4, unsigned seed = 1) {
  const TemporaryFolder folder;
  write_tiny_model(folder / "model", quant, seed);
  const PackedFile file(folder / "model");
  return std::make_unique<Model>(backend, file, read_model_info(file).spec);
}

inline std::vector<TokenId> random_tokens(std::mt19937& random, size_t count) {
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens) token = static_cast<TokenId>(random() % kTinyVocab);
  return tokens;
}

}  // namespace coppice
