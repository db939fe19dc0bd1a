#include <fmt/core.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/models.h"
#include "cli/numbers.h"
#include "cli/prompt_suite.h"
#include "cli/terminal.h"

namespace coppice::cli {
namespace {

constexpr int kDefaultBenchContext = 256;

void add_pass_timings(Json& json, Engine& engine, const Options& options) {
  const int prompt_tokens = options.prompt_tokens.value_or(std::min(kDefaultBenchContext, engine.context() / 2));
  const PassTimings timings = engine.measure(prompt_tokens, options.repeats);
  json["prompt_tokens"] = prompt_tokens;
  json["prefill_tok_s"] = timings.prefill_tok_s;
  json["decode_tok_s"] = timings.decode_tok_s;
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
  const std::unique_ptr<Engine> engine = load_engine(model, options.engine, options.draft);

  Json json = model_json(model);
  json["device"] = engine->device();
  json["weight_bytes"] = engine->weight_bytes();
  if (!options.prompts_only) add_pass_timings(json, *engine, options);
  if (!prompts.empty()) json.update(run_prompt_suite(*engine, prompts, options));
  json["memory_bytes"] = engine->memory_bytes();
  if (options.json) return print_json(json);

  print(fmt::format("{} on {}: {} of weights, {} in all\n", model_label(model), engine->device(),
                    format_size(engine->weight_bytes()), format_size(engine->memory_bytes())));
  if (!options.prompts_only) print_pass_timings(json);
  if (!prompts.empty()) print_task_results(json);
}

}  // namespace coppice::cli
