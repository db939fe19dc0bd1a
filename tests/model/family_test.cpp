#include "model/tiny_model.h"

namespace coppice {
namespace {

ImportPlan plan_with(std::string_view changes) {
  Json config = tiny_config();
  config.update(parse_json(changes, "changes"));
  return plan_import(config, "config.json");
}

TEST(Family, NamesWhatItCannotRun) {
  for (const auto& refusal :
       {std::pair{R"({"model_type": "mamba"})", "\"mamba\""},
        {R"({"hidden_act": "gelu"})", "\"gelu\""},
        {R"({"rope_scaling": {"type": "dynamic"}})", "\"dynamic\""},
        {R"({"model_type": "gemma3_text", "use_bidirectional_attention": true})", "bidirectional"},
        {R"({"model_type": "mistral3", "text_config": {"model_type": "mistral4"}})", "\"mistral4\""},
        {R"({"model_type": "gemma4_text", "use_bidirectional_attention": "all"})", "\"all\""},
        {R"({"model_type": "lfm2", "layer_types": ["conv", "mamba"]})", "\"mamba\""},
        {R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"}}) {
    EXPECT_TRUE(is_refused(ErrorKind::kUnsupported, refusal.second, [&] { plan_with(refusal.first); }));
  }
}

TEST(Family, NamesAnImpossibleField) {
  for (const auto& refusal : {std::pair{R"({"hidden_size": null})", "\"hidden_size\" is missing"},
                              {R"({"hidden_size": "72"})", "hidden_size"},
                              {R"({"vocab_size": 1.5})", "vocab_size"},
                              {R"({"num_hidden_layers": 1e12})", "num_hidden_layers"},
                              {R"({"num_key_value_heads": 3})", "divide evenly"},
                              {R"({"rope_scaling": {"rope_type": "llama3"}})", "low_freq_factor"},
                              {R"({"rope_scaling": {"type": "longrope", "short_factor": [1]}})", "list of 10 positive"},
                              {R"({"rope_scaling": {"type": "yarn", "rope_theta": 1}})", "rope_theta"},
                              {R"({"model_type": "smollm3", "no_rope_layers": [1]})", "no_rope_layers"},
                              {R"({"rms_norm_eps": -1})", "rms_norm_eps"}}) {
    EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, refusal.second, [&] { plan_with(refusal.first); }));
  }
}

TEST(Family, AGgufFileOfTheFirstMistralGetsTheWindowThatItDoesNotRecord) {
  const auto window_with = [](std::string_view changes) {
    GgufFacts facts;
    facts.architecture = "llama";
    facts.shapes["token_embd.weight"] = {32000, 4096};
    Json settings = parse_json(R"({"block_count": 32, "context_length": 32768, "embedding_length": 4096,
        "feed_forward_length": 14336, "attention.head_count": 32, "attention.head_count_kv": 8})",
                               "settings");
    settings.update(parse_json(changes, "changes"));
    return std::get<AttentionSpec>(plan_gguf_import(facts, settings, "file").spec.layers.back().mixer).window;
  };
  EXPECT_EQ(window_with("{}"), 4096);
  EXPECT_EQ(window_with(R"({"rope.freq_base": 10000.0})"), 4096);
  EXPECT_EQ(window_with(R"({"attention.sliding_window": 512})"), 512);
  EXPECT_EQ(window_with(R"({"rope.freq_base": 1e6})"), 0);                                        // Mistral v0.2
  EXPECT_EQ(window_with(R"({"rope.freq_base": 5e5})"), 0);                                        // Llama 3
  EXPECT_EQ(window_with(R"({"feed_forward_length": 11008, "attention.head_count_kv": 32})"), 0);  // Llama 2
}

TEST(Family, ReadsBothSpellingsOfRope) {
  const ModelSpec spec = plan_with(R"({"rope_theta": 1024, "rope_scaling": {"type": "linear", "factor": 2}})").spec;
  EXPECT_EQ(spec, plan_with(R"({"rope_parameters": {"rope_type": "linear", "factor": 2, "rope_theta": 1024}})").spec);
  EXPECT_FLOAT_EQ(spec.ropes[0][1], 0.25F);
  EXPECT_EQ(spec_from_json(parse_json(spec_to_json(spec).dump(), "spec"), "spec"), spec);
}

TEST(Family, YarnLengthensTheContext) {
  const ModelSpec spec = plan_with(R"({"rope_scaling": {"type": "yarn", "factor": 4}})").spec;
  EXPECT_EQ(spec.context, 8000);
  EXPECT_EQ(spec_from_json(spec_to_json(spec), "spec"), spec);
}

// Release 0.1 ignores fields that it does not know, but refuses a file without "spec".
TEST(Family, OnlyAFileThatNeedsANewSettingIsClosedToOlderReaders) {
  const auto has_spec = [](std::string_view changes, std::vector<TokenId> suppressed = {}) {
    ModelInfo info;
    info.spec = plan_with(changes).spec;
    info.suppressed_ids = std::move(suppressed);
    return parse_json(serialize_model_info(info), "info").contains("spec");
  };
  EXPECT_TRUE(has_spec(R"({"model_type": "smollm3", "no_rope_layers": [1, 0]})"));
  EXPECT_FALSE(has_spec(R"({"rope_scaling": {"type": "yarn", "factor": 4}})"));
  EXPECT_FALSE(has_spec(R"({"model_type": "ministral3"})"));
  EXPECT_FALSE(has_spec("{}", {3}));
}

TEST(Family, ASettingOfANewerReleaseIsRefusedByName) {
  const TemporaryFolder folder;
  const std::string info = R"({"needs": ["rope_scales", "time_travel"]})";
  const File file = File::open_to_write(folder / "model");
  PackedWriter writer(file, lay_out_entries({{kInfoEntry, info.size(), {}}}));
  writer.write_entry(0, info);
  writer.finish();
  EXPECT_TRUE(
      is_refused(ErrorKind::kUnsupported, "time_travel", [&] { read_model_info(PackedFile(folder / "model")); }));
}

}  // namespace
}  // namespace coppice
