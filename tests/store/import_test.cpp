#include <cmath>

#include "store/tiny_checkpoint.h"
#include "text/tokenizer.h"

namespace coppice {
namespace {

std::vector<float> stored_values(const PackedFile& file, const std::string& name) {
  const std::string bytes = file.read(name);
  const std::optional<MatrixLayout> layout = file.entry(name).matrix;
  std::vector<float> values(layout ? static_cast<size_t>(layout->rows) * layout->cols : bytes.size() / sizeof(float));
  if (!layout) std::memcpy(values.data(), bytes.data(), bytes.size());
  for (int row = 0; layout && row < layout->rows; ++row) {
    unpack_row(*layout, reinterpret_cast<const std::byte*>(bytes.data()), row,
               std::span(values).subspan(static_cast<size_t>(row) * layout->cols, layout->cols));
  }
  return values;
}

float worst_import_error(const PackedFile& file, const std::string& name, const std::string& source) {
  float worst = 0;
  size_t index = 0;
  for (const float value : stored_values(file, name)) {
    worst = std::max(worst, std::abs(value - TinyCheckpoint::value(source, index++)));
  }
  return worst;
}

class ImportTest : public StoreFixture {
 protected:
  ModelInfo imported_info() { return store_.pull(checkpoint_.write(folder_)).info; }

  // The folder as it stands is refused, and leaves nothing behind.
  void expect_refusal(ErrorKind kind, std::string_view part) {
    EXPECT_TRUE(is_refused(kind, part, [&] { store_.pull(folder_.string()); })) << part;
    EXPECT_THAT(files_in_store(), testing::IsEmpty());
    remove_all(folder_);
    checkpoint_ = TinyCheckpoint();
  }

  void expect_refusal_once_written(ErrorKind kind, std::string_view part) {
    checkpoint_.write(folder_);
    expect_refusal(kind, part);
  }
};

TEST_F(ImportTest, WeightsArriveExactlyFromEveryTypeAndSharding) {
  for (const auto& [type, shards] : {std::pair("BF16", 1), std::pair("F16", 2), std::pair("F32", 3)}) {
    checkpoint_ = TinyCheckpoint(17001);  // The embedding is three pieces, the last with part of a tile.
    checkpoint_.tensors["lm_head.weight"] = {{5, 24}};
    checkpoint_.tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = {{4}};
    for (auto& named : checkpoint_.tensors) named.second.type = type;
    const PackedFile file(store_.pull(checkpoint_.write(temporary_ / type, shards), pull_as(Encoding::kF16)).path);
    file.verify();
    EXPECT_EQ(file.entry("embedding").pieces(), 3U);
    EXPECT_EQ(worst_import_error(file, "embedding", "model.embed_tokens.weight"), 0);
    EXPECT_EQ(worst_import_error(file, "layers.0.ffn.down", "model.layers.0.mlp.down_proj.weight"), 0);
    EXPECT_EQ(worst_import_error(file, "layers.0.mixer.value", "model.layers.0.self_attn.v_proj.weight"), 0);
    EXPECT_EQ(worst_import_error(file, "norm", "model.norm.weight"), 0);
    EXPECT_EQ(Tokenizer::deserialize(file.read(kTokenizerEntry), "file").find("ab"), 2);
  }
}

TEST_F(ImportTest, QuantisedWeightsAreCloseAndTheSameEachTime) {
  checkpoint_.write(folder_);
  for (const auto& [quant, bound] : {std::pair(Encoding::kQ8, 0.02F), std::pair(Encoding::kQ4, 0.3F)}) {
    const InstalledModel model = store_.pull(folder_.string(), pull_as(quant));
    const PackedFile file(model.path);
    EXPECT_EQ(file.entry("layers.0.mixer.query").matrix->encoding, quant);
    EXPECT_EQ(file.entry("layers.0.ffn.up").matrix->encoding, quant == Encoding::kQ4 ? Encoding::kQ5 : quant);
    EXPECT_LT(worst_import_error(file, "layers.0.mixer.query", "model.layers.0.self_attn.q_proj.weight"), bound);
    EXPECT_TRUE(contents_of(store_.pull(folder_.string(), pull_as(quant, "again")).path) == contents_of(model.path));
  }
}

TEST_F(ImportTest, TensorsMustMatchTheConfig) {
  checkpoint_.tensors.erase("model.norm.weight");
  expect_refusal_once_written(ErrorKind::kCorrupt, "model.norm.weight is missing");
  checkpoint_.tensors["model.extra"] = {{4}};
  expect_refusal_once_written(ErrorKind::kUnsupported, "model.extra has no place");
  checkpoint_.tensors["model.layers.0.mlp.up_proj.weight"].shape = {24, 70};
  expect_refusal_once_written(ErrorKind::kCorrupt, "has shape [24, 70], but config.json calls for [70, 24]");
  checkpoint_.tensors["model.norm.weight"].type = "I16";
  expect_refusal_once_written(ErrorKind::kUnsupported, "model.norm.weight is I16");
  for (const std::string name : {"model.norm.weight", "model.layers.0.mlp.up_proj.weight"}) {
    checkpoint_.tensors[name].scale = NAN;
    expect_refusal_once_written(ErrorKind::kCorrupt, "model.safetensors: tensor " + name);
  }
}

TEST_F(ImportTest, BrokenWeightFilesAreNamed) {
  checkpoint_.write(folder_);
  resize_file(folder_ / "model.safetensors", file_size(folder_ / "model.safetensors") - 1);
  expect_refusal(ErrorKind::kCorrupt, "model.safetensors is cut short");
  checkpoint_.files["model.safetensors"] = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
  expect_refusal_once_written(ErrorKind::kCorrupt, "model.safetensors is a Git LFS pointer");
  checkpoint_.tensors.clear();
  expect_refusal_once_written(ErrorKind::kNotFound, "neither model.safetensors nor");

  checkpoint_.write(folder_, 2);
  remove(folder_ / "part1.safetensors");
  expect_refusal(ErrorKind::kNotFound, "part1.safetensors is missing");
  checkpoint_.files["part1.safetensors"] = TinyCheckpoint::safetensors(checkpoint_.tensors);
  checkpoint_.write(folder_, 2);
  expect_refusal(ErrorKind::kCorrupt, "also in another shard");
  checkpoint_.write(temporary_ / "outside");
  checkpoint_.files["model.safetensors.index.json"] = R"({"weight_map": {"t": "../outside/model.safetensors"}})";
  checkpoint_.write(folder_, 2);
  expect_refusal(ErrorKind::kCorrupt, "not a .safetensors file beside the index");
}

TEST_F(ImportTest, BrokenSettingsAreNamed) {
  const std::tuple<const char*, std::string, ErrorKind, const char*> cases[] = {
      {"config.json", "{", ErrorKind::kCorrupt, "config.json: not valid JSON"},
      {"config.json", std::string(100000, '['), ErrorKind::kCorrupt, "config.json: JSON is nested"},
      {"config.json", std::string(9 << 20, ' '), ErrorKind::kInvalidArgument, "config.json is larger than"},
      {"config.json", R"({"model_type": "mamba"})", ErrorKind::kUnsupported, "mamba"},
      {"tokenizer.json", R"({"normalizer": {"type": "Odd"}})", ErrorKind::kUnsupported, "Odd"},
      {"tokenizer.json", "version https://git-lfs.github.com/spec/v1", ErrorKind::kCorrupt, "Git LFS pointer"},
      {"tokenizer_config.json", "[]", ErrorKind::kCorrupt, "tokenizer_config.json: expected a JSON object"},
      {"tokenizer_config.json", R"({"chat_template": 1})", ErrorKind::kCorrupt, "chat_template"},
      {"chat_template.jinja", "\xFF", ErrorKind::kInvalidArgument, "not UTF-8"},
      {"generation_config.json", R"({"top_p": 2})", ErrorKind::kCorrupt, "generation_config.json: \"top_p\""},
      {"generation_config.json", R"({"eos_token_id": "x"})", ErrorKind::kCorrupt, "eos_token_id"},
  };
  for (const auto& [file, text, kind, part] : cases) {
    checkpoint_.files[file] = text;
    expect_refusal_once_written(kind, part);
  }
  checkpoint_.files.erase("tokenizer.json");
  expect_refusal_once_written(ErrorKind::kNotFound, "has no tokenizer.json");
  checkpoint_ = TinyCheckpoint(2);
  expect_refusal_once_written(ErrorKind::kCorrupt, "vocab_size is 2");
}

TEST_F(ImportTest, StopIdsAreMergedFromEveryFile) {
  EXPECT_THAT(imported_info().stop_ids, testing::ElementsAre(1));
  checkpoint_.files["generation_config.json"] = R"({"eos_token_id": [7, 1, -1, 20]})";
  checkpoint_.files["tokenizer_config.json"] = R"({"eos_token": {"content": "<end>"}})";
  EXPECT_THAT(imported_info().stop_ids, testing::ElementsAre(1, 3, 7));
}

TEST_F(ImportTest, SamplingDefaultsComeFromTheGenerationConfig) {
  EXPECT_FALSE(imported_info().sampling.temperature);
  checkpoint_.files["generation_config.json"] =
      R"({"temperature": 0.6, "top_k": 20, "top_p": 0.95, "min_p": null, "repetition_penalty": 1.05})";
  const SamplingOptions sampling = imported_info().sampling;
  EXPECT_TRUE(sampling.temperature == 0.6F && sampling.top_k == 20 && sampling.top_p == 0.95F && !sampling.min_p &&
              sampling.repetition_penalty == 1.05F);
  checkpoint_.files["generation_config.json"] = R"({"temperature": 0.6, "do_sample": false})";
  EXPECT_TRUE(imported_info().sampling.temperature == 0.0F);
}

TEST_F(ImportTest, TheTemplateIsFoundInEachOfItsPlaces) {
  EXPECT_EQ(imported_info().chat_template, "");
  checkpoint_.files["tokenizer_config.json"] = R"({"chat_template": "plain"})";
  EXPECT_EQ(imported_info().chat_template, "plain");
  checkpoint_.files["tokenizer_config.json"] = R"({"chat_template": [{"name": "tools", "template": "a"},
      {"name": "default", "template": "b"}, {"name": "rag", "template": "c"}]})";
  EXPECT_EQ(imported_info().chat_template, "b");
  checkpoint_.files["chat_template.jinja"] = "own file\n";
  EXPECT_EQ(imported_info().chat_template, "own file\n");
}

TEST_F(ImportTest, SpecialTokensFollowTransformersPrecedence) {
  using Tokens = std::map<std::string, std::string>;
  checkpoint_.files["special_tokens_map.json"] = R"({"bos_token": "map", "pad_token": {"content": "pad"}})";
  checkpoint_.files["tokenizer_config.json"] = R"({"bos_token": "config", "add_bos_token": true, "unk_token": null})";
  EXPECT_TRUE(imported_info().special_tokens == (Tokens{{"bos_token", "map"}, {"pad_token", "pad"}}));
  checkpoint_.files["tokenizer_config.json"] = R"({"bos_token": "config", "added_tokens_decoder": {}})";
  EXPECT_TRUE(imported_info().special_tokens == (Tokens{{"bos_token", "config"}, {"pad_token", "pad"}}));
}

TEST_F(ImportTest, ACacheSnapshotOfLinksImportsUnderItsReposName) {
#ifdef _WIN32
  GTEST_SKIP() << "this standard library cannot make links";
#endif
  const std::filesystem::path repo = temporary_ / "models--owner--small";
  const std::filesystem::path snapshot = repo / "snapshots/0123abcd";
  checkpoint_.files["generation_config.json"] = "{}";
  create_directories(snapshot);
  for (const auto& blob : std::filesystem::directory_iterator(checkpoint_.write(repo / "blobs"))) {
    create_symlink("../../blobs" / blob.path().filename(), snapshot / blob.path().filename());
  }
  EXPECT_EQ(store_.pull(snapshot.string()).name, "small");
  remove(repo / "blobs/generation_config.json");
  EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "generation_config.json is a broken link",
                         [&] { store_.pull(snapshot.string()); }));
}

TEST_F(ImportTest, RandomWeightsNeedOnlyAConfig) {
  put_file(folder_ / "config.json", TinyCheckpoint(25000).files["config.json"]);
  const InstalledModel model = store_.pull(folder_.string(), pull_as(Encoding::kF16, "", true));
  EXPECT_EQ(model.name, "tiny-random:f16");
  EXPECT_TRUE(model.info.random_weights);
  EXPECT_NE(model.info.chat_template, "");
  EXPECT_EQ(store_.resolve(folder_.string()).name, model.name);
  EXPECT_TRUE(contents_of(store_.pull(folder_.string(), pull_as(Encoding::kF16, "again", true)).path) ==
              contents_of(model.path));

  const PackedFile file(model.path);
  file.verify();
  EXPECT_EQ(Tokenizer::deserialize(file.read(kTokenizerEntry), "file").size(), 256);
  EXPECT_EQ(stored_values(file, "norm"), std::vector<float>(24, 1));
  double squares = 0;
  for (const float value : stored_values(file, "embedding")) squares += value * value;
  EXPECT_NEAR(squares / 25000, 1, 0.02);  // Each row has a length of about 1.

  put_file(folder_ / "config.json", TinyCheckpoint(255).files["config.json"]);
  EXPECT_TRUE(is_refused(ErrorKind::kUnsupported, "at least 256",
                         [&] { store_.pull(folder_.string(), pull_as({}, "", true)); }));
}

}  // namespace
}  // namespace coppice
