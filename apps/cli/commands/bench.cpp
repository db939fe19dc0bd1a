#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "benchmark/pass_timer.h"
#include "cli/commands.h"
#include "cli/expert_figures.h"
#include "cli/models.h"
#include "cli/numbers.h"
#include "cli/prompt_suite.h"
#include "cli/route_files.h"
#include "cli/terminal.h"
#include "experts/expert_cache.h"

namespace coppice::cli {
namespace {

constexpr int kDefaultBenchContext = 256;

void add_pass_timings(Json& json, Engine& engine, const Growth& growth, const Options& options) {
  const int prompt_tokens = options.prompt_tokens.value_or(std::min(kDefaultBenchContext, engine.context() / 2));
  if (prompt_tokens >= engine.context()) {
    fail(ErrorKind::kContextLength, "the prompt is too long: it has {} tokens, and the maximum context length is {}",
         prompt_tokens, engine.context());
  }
  PassTimings timings;
  engine.lend([&](Model& target, DraftSources drafters) {
    timings = time_passes(target, engine.vocab(), std::move(drafters), growth, prompt_tokens, options.repeats);
  });
  json["prompt_tokens"] = prompt_tokens;
  json["prefill_tok_s"] = timings.prefill_tok_s;
  json["decode_tok_s"] = timings.decode_tok_s;
  add_expert_figures(json, timings.prefill_experts, timings.decode_experts);
  for (const auto& [nodes, ms] : timings.pass_ms) json["pass_ms"][std::to_string(nodes)] = ms;
  for (const auto& [nodes, ms] : timings.step_ms) json["step_ms"][std::to_string(nodes)] = ms;
}

void print_pass_timings(const Json& json) {
  print(fmt::format("Prefill of {} tokens: {:.1f} tok/s\nDecoding without drafts: {:.1f} tok/s\n\n",
                    json.at("prompt_tokens").get<int>(), json.at("prefill_tok_s").get<double>(),
                    json.at("decode_tok_s").get<double>()));
  print("NODES    PASS MS  VS 1 NODE    STEP MS\n");
  const Json& passes = json.at("pass_ms");
  for (const auto& [nodes, ms] : passes.items()) {
    print(fmt::format("{:>5}  {:>9.2f}  {:>8.2f}x  {:>9.2f}\n", nodes, ms.get<double>(),
                      ratio(ms.get<double>(), passes.front().get<double>()), json.at("step_ms").value(nodes, 0.0)));
  }
}

void print_expert_figures(const Json& phases) {
  print("\nEXPERTS   HIT RATE        READ  WAITED S\n");
  for (const auto& [name, phase] : phases.items()) {
    print(fmt::format("{:<8}  {:>7.1f}%  {:>10}  {:>8.2f}\n", name, 100 * phase.at("hit_rate").get<double>(),
                      format_size(phase.at("bytes_read").get<uint64_t>()), phase.at("wait_seconds").get<double>()));
  }
}

void print_task_results(const Json& json) {
  print(fmt::format("\n{:<14}   TOKENS   PASSES  DECODE S   DRAFT S     TOK/S  PER PASS\n", "TASK"));
  for (const auto& [name, task] : json.at("tasks").items()) {
    const auto value = [&row = task](const char* key) { return row.at(key).get<double>(); };
    print(fmt::format("{:<14} {:>8.0f} {:>8.0f} {:>9.2f} {:>9.2f} {:>9.1f} {:>9.2f}\n", name, value("tokens"),
                      value("target_passes"), value("decode_seconds"), value("draft_seconds"), value("tok_s"),
                      value("tokens_per_pass")));
  }
  print(fmt::format("Geometric mean over tasks: {:.1f} tok/s\n", json.at("geomean_tok_s").get<double>()));
}

}  // namespace

void bench_command(const Options& options) {
  std::vector<SuitePrompt> prompts;
  if (options.prompts_file) prompts = read_prompt_suite(*options.prompts_file);
  const InstalledModel model = resolve_model(options.model);
  EngineOptions settings = options.engine;
  settings.whole_vocab = model.info.random_weights;
  if (options.tree_rule.width > 0) settings.growth = growth_by(options.tree_rule);
  Json routes;
  RouteOverride override;
  if (options.routes_file) override = replay_routes(*options.routes_file, model.info.spec);
  if (options.saved_routes_file) override = record_routes(model.info.spec, routes);
  const auto loaded = load_model(model, load_options(settings, options.saved_routes_file ? "off" : options.draft));
  Engine* engine = loaded->engine();
  engine->lend([&](Model& target, const DraftSources& /*drafters*/) { target.override_routes(override); });

  Json json = model_json(model);
  json["device"] = engine->device();
  json["weight_bytes"] = engine->weight_bytes();
  json["token_bytes"] = engine->token_bytes();
  if (!options.prompts_only) add_pass_timings(json, *engine, settings.growth, options);
  routes.clear();
  if (!prompts.empty()) json.update(run_prompt_suite(*loaded, prompts, options));
  if (options.saved_routes_file) {
    const std::string text = routes.dump();
    const File file = File::open_to_write(*options.saved_routes_file);
    file.write_at(0, std::as_bytes(std::span(text)));
    file.resize(text.size());
  }
  json["memory_plan"] = memory_plan_json(engine->memory_plan());
  json["memory_bytes"] = engine->memory_bytes();
  engine->lend([&](Model& target, const DraftSources& /*drafters*/) {
    if (const ExpertCache* cache = target.expert_cache()) json["expert_slots"] = cache->slots();
  });
  if (options.json) return print_json(json);

  print(fmt::format("{} on {}: {} of weights, {} in all\n", model_label(model), engine->device(),
                    format_size(engine->weight_bytes()), format_size(engine->memory_bytes())));
  if (!options.prompts_only) print_pass_timings(json);
  if (!prompts.empty()) print_task_results(json);
  if (json.contains("experts")) print_expert_figures(json.at("experts"));
}

}  // namespace coppice::cli
