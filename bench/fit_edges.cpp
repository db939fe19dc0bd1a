// fit_edges TARGET DRAFT PROMPTS.jsonl answers the prompts with an installed model and a small model or trained
// drafter, and prints weights for src/decode/edge_model.cpp. Give it bench/tuning_prompts.jsonl, never the prompts of a
// benchmark.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

#include "backend/devices.h"
#include "benchmark/lone_decoder.h"
#include "benchmark/watched_growth.h"
#include "decode/drafters/suffix_lookup.h"
#include "decode/drafters/token_recycling.h"
#include "store/store.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace coppice {
namespace {

constexpr int kReplyTokens = 256;
constexpr int kEpochs = 60;

struct Outcome {
  Candidates candidates;
  bool with_model;
  TokenId picked;
};

std::vector<Outcome> collect_outcomes(const InstalledModel& target_model, const InstalledModel& draft_model,
                                      const std::string& prompts_file) {
  const auto backend = make_backend("cpu");
  const PackedFile file(target_model.path);
  const ModelInfo& info = target_model.info;
  Model target(*backend, file, info.spec);
  const Tokenizer tokenizer = Tokenizer::deserialize(file.read(kTokenizerEntry), target_model.name);
  const ChatTemplate chat(info.chat_template, info.special_tokens);

  const int vocab = std::min(tokenizer.size(), info.spec.vocab);
  const PackedFile draft_file(draft_model.path);
  const auto draft =
      draft_model.info.is_drafter
          ? load_trained_drafter(target, draft_file, draft_model.info.drafter.value(), vocab)
          : make_small_draft_model(std::make_unique<Model>(*backend, draft_file, draft_model.info.spec), vocab);

  std::vector<Outcome> outcomes;
  const Growth growth = watched_growth([&](const Candidates& candidates, bool with_model, TokenId picked) {
    outcomes.push_back({candidates, with_model, picked});
  });
  DraftSources drafters{{}, draft.get()};
  drafters.cheap.push_back(std::make_unique<SuffixLookup>());
  drafters.cheap.push_back(std::make_unique<TokenRecycling>());
  LoneDecoder decoder(target, vocab, std::move(drafters), 0, growth);

  std::istringstream lines(read_file(prompts_file, 64 << 20));
  uint64_t seed = 0;
  for (std::string line; std::getline(lines, line); ++seed) {
    const Json messages = parse_json(line, prompts_file).at("messages");
    int room = kReplyTokens;
    const auto emit = [&](const Settled& settled) {
      room = std::ranges::count(info.stop_ids, settled.token) > 0 ? 0 : room - 1;
      return room > 0;
    };
    decoder.forget();
    const Sampling sampling{.temperature = seed % 3 == 2 ? 0.7F : 0.0F, .seed = seed};
    decoder.start(tokenizer.encode(chat.render(messages, nullptr, Json::object())), sampling, emit);
    while (room > 0) decoder.step(room, emit);
  }
  return outcomes;
}

void print_fit(const std::vector<Outcome>& outcomes, bool with_model) {
  std::vector<std::pair<EdgeEvidence, TokenId>> examples;
  for (const Outcome& outcome : outcomes) {
    if (outcome.with_model || !with_model) examples.push_back({{outcome.candidates, with_model}, outcome.picked});
  }
  EdgeEvidence::Weights weights{};
  std::mt19937 random(1);
  double loss = 0;
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    std::ranges::shuffle(examples, random);
    const float rate = 0.05F * std::pow(0.92F, static_cast<float>(epoch));
    loss = 0;
    for (const auto& [evidence, picked] : examples) {
      const auto forecast = evidence.forecast(weights);
      loss -= std::log(evidence.likelihood(forecast, picked));
      evidence.teach(weights, forecast, picked, rate);
    }
  }
  fmt::print("{} the draft model, {} tokens, loss {:.3f}:\n{{{:.2f}F}}\n", with_model ? "With" : "Without",
             examples.size(), loss / static_cast<double>(examples.size()), fmt::join(weights, "F, "));
}

}  // namespace
}  // namespace coppice

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: fit_edges TARGET DRAFT PROMPTS.jsonl");
  const coppice::Store store;
  const auto outcomes = coppice::collect_outcomes(store.resolve(argv[1]), store.resolve(argv[2]), argv[3]);
  coppice::print_fit(outcomes, true);
  coppice::print_fit(outcomes, false);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
