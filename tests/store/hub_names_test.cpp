#include <map>

#include "store/lookup.h"
#include "store/suggestions.h"
#include "store/tiny_checkpoint.h"

namespace coppice {
namespace {

std::string plain_spelling(std::string_view text) {
  const std::optional<SourceName> source = parse_hub_name(text);
  return source ? default_model_name(*source, source->quant.value_or(Encoding::kQ4), false) : "nothing";
}

InstalledModel model_from(const std::string& source, const std::string& name, Encoding quant = Encoding::kQ4) {
  InstalledModel model;
  model.name = name;
  model.info.source = source;
  model.info.quant = quant;
  return model;
}

TEST(HubNamesTest, AnAddressMeansItsRepoRevisionAndFile) {
  const std::pair<const char*, const char*> cases[] = {
      {"https://huggingface.co/a/b", "a/b"},
      {" HTTP://www.HuggingFace.co/a/B/?library=transformers#usage\r\n", "a/B"},
      {"hf://a/b", "a/b"},
      {"hf.co/a/b:latest", "a/b"},
      {"hf.co/a/b:Q4_K_M", "a/b:Q4_K_M"},
      {"hf.co/a/b:Q4_K_M:q8", "a/b:Q4_K_M:q8"},
      {"hf.co/a/b@refs/pr/2", "a/b@refs/pr/2"},
      {"huggingface.co/a/b/tree/main", "a/b"},
      {"huggingface.co/a/b/tree/v2", "a/b@v2"},
      {"huggingface.co/a/b/tree/refs%2Fpr%2F2", "a/b@refs/pr/2"},
      {"huggingface.co/a/b/tree/main/UD-Q4_K_XL", "a/b:UD-Q4_K_XL"},
      {"huggingface.co/a/b/blob/main/config.json", "a/b"},
      {"huggingface.co/a/b/discussions/3", "a/b"},
      {"huggingface.co/a/b/resolve/main/Q8_0/m.gguf?download=true", "a/b:m.gguf"},
      {"huggingface.co/a/b/blob/refs/pr/2/m.gguf", "a/b:m.gguf@refs/pr/2"},
      {"huggingface.co/a/b?show_file_info=Q8_0%2Fm.gguf&x=1", "a/b:m.gguf"},
      {"https://huggingface.co/a", "nothing"},
      {"https://huggingface.co/datasets/a/b", "nothing"},
      {"https://huggingface.co/a/%2E%2E", "nothing"},
      {"https://huggingface.co.example/a/b", "nothing"},
      {"Qwen3.5", "Qwen/Qwen3.5-9B"},
      {"qwen3.5:latest", "Qwen/Qwen3.5-9B"},
      {"qwen3.5:q8", "Qwen/Qwen3.5-9B:q8"},
      {"qwen3.5:4b\n", "Qwen/Qwen3.5-4B"}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(plain_spelling(text), expected) << text;
  EXPECT_TRUE(is_refused(ErrorKind::kNotFound, "not the address of a model",
                         [] { parse_source_name("https://huggingface.co/spaces/a/b"); }));
}

TEST(HubNamesTest, ANearMissGetsASuggestion) {
  const std::vector installed = {model_from("/a/folder", "my-finetune"), model_from("owner/tiny", "owner/tiny")};
  const std::pair<const char*, const char*> cases[] = {
      {"qwen3.5-9b", "qwen3.5:9b"},  {"qwne3.5:4b", "qwen3.5:4b"},
      {"gemma-4", "gemma4:26b"},     {"SmolLM2-360M-Instruct", "smollm2:360m"},
      {"my_fintune", "my-finetune"}, {"tiny", "owner/tiny"},
      {"onwer/tiny", "owner/tiny"},  {"Qwen/Qwen-3.5-9B", "Qwen/Qwen3.5-9B"}};
  for (const auto& [text, name] : cases) {
    EXPECT_EQ(suggest_any_model(text, installed), fmt::format("; did you mean {}?", name)) << text;
  }
  for (const char* text : {"", "x", "something-else", "Qwen/Qwen3.5-9B"}) {
    EXPECT_EQ(suggest_any_model(text, installed), "") << text;
  }
  EXPECT_EQ(suggest_installed("qwen3.5-9b", installed), "");
}

TEST(HubNamesTest, InstalledModelsAreMatchedByNameOrHubSourceButNeverByPath) {
  const std::string folder = std::filesystem::current_path().string();
  const std::vector installed = {model_from(folder, "local:q8", Encoding::kQ8),
                                 model_from("a/b:Q4_K_M", "wide", Encoding::kQ8), model_from("a/b:Q4_K_M", "narrow"),
                                 model_from("Qwen/Qwen3.5-4B", "from-maker"),
                                 model_from(catalogue_entry("qwen3.5:9b")->smaller_source, "from-gguf")};
  const std::pair<std::string, const char*> cases[] = {{"local", "local:q8"},
                                                       {"hf.co/A/B:q4_k_m", "narrow"},
                                                       {"a/b:Q4_K_M:q8", "wide"},
                                                       {"qwen3.5:4b", "from-maker"},
                                                       {"qwen3.5", "from-gguf"},
                                                       {"Qwen/Qwen3.5-9B", ""},
                                                       {"qwen3.5:9b:q8", ""},
                                                       {folder, ""},
                                                       {".", ""},
                                                       {"a/b", ""}};
  for (const auto& [text, name] : cases) {
    EXPECT_EQ(match_installed(installed, text).value_or(InstalledModel()).name, name) << text;
  }
}

TEST(CatalogueTest, EachFamilyHasOneDefaultAndEachSourceIsARepo) {
  std::map<std::string, int> defaults;
  for (const CatalogueEntry& entry : catalogue()) {
    defaults[entry.family()] += entry.is_default ? 1 : 0;
    EXPECT_EQ(plain_spelling(entry.name), entry.source);
    EXPECT_EQ(plain_spelling(entry.download_source()), entry.download_source());
  }
  EXPECT_THAT(defaults, testing::Each(testing::Pair(testing::_, 1)));
}

TEST(CatalogueTest, AModelFromItsSmallerSourceKeepsItsDrafter) {
  const InstalledModel model = model_from(catalogue_entry("qwen3.5:9b")->smaller_source, "m");
  EXPECT_THAT(default_drafters(model.info, true), testing::ElementsAre("z-lab/Qwen3.5-9B-DFlash"));
}

}  // namespace
}  // namespace coppice
