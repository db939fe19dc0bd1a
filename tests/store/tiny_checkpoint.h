#pragma once

#include <cstring>
#include <map>

#include "base/half.h"
#include "format/checksum.h"
#include "format/support.h"
#include "store/store.h"

namespace coppice {

// A one-layer Llama checkpoint that a test may spoil before writing it.
struct TinyCheckpoint {
  struct Tensor {
    std::vector<int> shape;
    std::string type = "F32";
    float scale = 1;
  };

  explicit TinyCheckpoint(int vocab = 20) {
    files["config.json"] = fmt::format(
        R"({{"model_type": "llama", "vocab_size": {}, "hidden_size": 24, "intermediate_size": 70, "eos_token_id": 1,
            "num_hidden_layers": 1, "num_attention_heads": 3, "tie_word_embeddings": true}})",
        vocab);
    files["tokenizer.json"] = R"({"added_tokens": [{"id": 3, "content": "<end>", "special": true}],
        "pre_tokenizer": {"type": "ByteLevel"}, "decoder": {"type": "ByteLevel"},
        "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}})";
    tensors["model.embed_tokens.weight"] = {{vocab, 24}};
    tensors["model.norm.weight"] = {{24}};
    const std::map<std::string, std::vector<int>> layer = {
        {"input_layernorm", {24}},      {"post_attention_layernorm", {24}}, {"self_attn.q_proj", {24, 24}},
        {"self_attn.k_proj", {24, 24}}, {"self_attn.v_proj", {24, 24}},     {"self_attn.o_proj", {24, 24}},
        {"mlp.gate_proj", {70, 24}},    {"mlp.up_proj", {70, 24}},          {"mlp.down_proj", {24, 70}}};
    for (const auto& [name, shape] : layer) tensors["model.layers.0." + name + ".weight"] = {shape};
  }

  // Exact in BF16, F16 and F32.
  static float value(const std::string& tensor, size_t index) {
    return static_cast<float>(static_cast<int>(checksum(tensor, index) % 255) - 127) / 128;
  }

  static std::string safetensors(const std::map<std::string, Tensor>& shard) {
    std::string header = R"({"__metadata__": {})";
    std::string data;
    for (const auto& [name, tensor] : shard) {
      const size_t begin = data.size();
      const size_t count = static_cast<size_t>(tensor.shape[0]) * (tensor.shape.size() > 1 ? tensor.shape[1] : 1);
      for (size_t index = 0; index < count; ++index) {
        const float number = value(name, index) * tensor.scale;
        auto bits = std::bit_cast<uint32_t>(number);
        if (tensor.type != "F32") bits = tensor.type == "F16" ? float_to_half(number) : bits >> 16;
        data.append(reinterpret_cast<const char*>(&bits), tensor.type == "F32" ? 4 : 2);
      }
      const std::string columns = tensor.shape.size() > 1 ? fmt::format(", {}", tensor.shape[1]) : "";
      header += fmt::format(R"(, "{}": {{"dtype": "{}", "shape": [{}{}], "data_offsets": [{}, {}]}})", name,
                            tensor.type, tensor.shape[0], columns, begin, data.size());
    }
    header += "}";
    const uint64_t size = header.size();
    return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header + data;
  }

  // Deals the tensors out in turn to part0.safetensors and so on, unless there is one shard. Returns the folder.
  std::string write(const std::filesystem::path& folder, int shard_count = 1) const {
    std::map<std::string, std::map<std::string, Tensor>> shards;
    std::string weight_map;
    int turn = 0;
    for (const auto& [name, tensor] : tensors) {
      const auto shard =
          shard_count == 1 ? "model.safetensors" : fmt::format("part{}.safetensors", turn++ % shard_count);
      shards[shard][name] = tensor;
      weight_map += fmt::format(R"({}"{}": "{}")", weight_map.empty() ? "" : ", ", name, shard);
    }
    for (const auto& [name, shard] : shards) put_file(folder / name, safetensors(shard));
    if (shard_count > 1) put_file(folder / "model.safetensors.index.json", "{\"weight_map\": {" + weight_map + "}}");
    for (const auto& [name, text] : files) put_file(folder / name, text);
    return folder.string();
  }

  std::map<std::string, std::string> files;
  std::map<std::string, Tensor> tensors;
};

inline PullOptions pull_as(std::optional<Encoding> quant, std::string name = {}, bool random_weights = false) {
  return {quant, std::move(name), random_weights, {}};
}

class StoreFixture : public testing::Test {
 protected:
  std::vector<std::string> files_in_store() const {
    std::vector<std::string> names;
    if (!exists(store_.home())) return names;
    for (const auto& file : std::filesystem::recursive_directory_iterator(store_.home())) {
      if (!file.is_directory()) names.push_back(file.path().filename().string());
    }
    return names;
  }

  TemporaryFolder temporary_;
  std::filesystem::path folder_ = temporary_ / "tiny";
  Store store_{temporary_ / "home"};
  TinyCheckpoint checkpoint_;
};

}  // namespace coppice
