#pragma once

#include <nlohmann/json.hpp>
#include <set>

#include "model/families/config.h"
#include "model/family.h"

namespace coppice {

// Turns a GGUF file's settings back into the config.json that they came from, so that one function describes a family.
// It starts with the keys that all architectures share, and the family adds its own.
class GgufConfig {
 public:
  GgufConfig(const GgufFacts& facts, const Json& settings, std::string_view model_type, std::string origin);

  Config config() const { return {config_, origin_ + " (read as config.json)"}; }
  Json& operator[](const char* config_key) { return config_[config_key]; }
  int layers() const { return layers_; }
  // Whether the layer has this tensor, named without "blk.N.".
  bool layer_has(int layer, std::string_view tensor) const;
  bool has_tensor(const std::string& name) const { return facts_.shapes.contains(name); }
  // As "pooling_type" gives it. Nothing if that is missing or none, or means a reranker.
  std::optional<Pooling> pooling();
  bool any_layer_has(std::string_view tensor) const;
  // Sets "layer_types" by whether each layer has the tensor.
  void set_layer_types(std::string_view tensor, const char* with, const char* without);

  // These take a key without the architecture's prefix, and count it as understood.
  Json take(const char* key);  // Null if it is missing.
  int count(const char* key, int limit, std::optional<int> fallback = std::nullopt);
  std::vector<int> per_layer(const char* key);  // From one number or flag, or a list of them.
  // Of a list, the largest is copied: the shapes of the tensors catch a layer that differs.
  void copy(const char* key, const char* config_key);
  // Refuses any other value.
  void expect(const char* key, const Json& value);
  // The contents of rope_freqs.weight, if there is one.
  std::vector<float> take_rope_divisors() { return std::exchange(rope_divisors_, {}); }

  // Applies any divisors not taken, and refuses any key not understood.
  void finish(ModelSpec& spec);
  // How the names start of layers that only draft tokens.
  std::vector<std::string> draft_layers() const;

 private:
  void copy_sizes();
  void copy_rope();
  void copy_rope_scaling();

  const GgufFacts& facts_;
  const Json& settings_;
  std::string origin_;
  std::vector<float> rope_divisors_;
  Json config_ = Json::object();
  std::set<std::string> understood_;
  int layers_ = 0;
  int draft_layers_ = 0;
};

}  // namespace coppice
