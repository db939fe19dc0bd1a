#include "cli/option_table.h"

#include <limits>

#include "api/engine_settings.h"
#include "base/error.h"
#include "cli/numbers.h"
#include "cli/text_input.h"
#include "text/chat_messages.h"
#include "text/chat_request.h"
#include "text/sampler_names.h"

namespace coppice::cli {
namespace {

class FlagValue final : public SettingValue {
 public:
  FlagValue(const char* flag, std::string text) : flag_(flag), text_(std::move(text)) {}

  std::string name() const override { return flag_; }
  std::string text() const override { return text_; }
  bool is(std::string_view word) const override { return text_ == word; }
  int integer(int low, int high) const override { return parse_int(text_, flag_, low, high); }
  float number(float low, float high) const override { return parse_real(text_, flag_, low, high); }
  uint64_t bytes() const override { return parse_size(text_, flag_); }

 private:
  const char* flag_;
  std::string text_;
};

bool is_on(const char* flag, const std::string& text) {
  if (text != "on" && text != "off") refuse_choice(flag, "on or off", text);
  return text == "on";
}

template <class Number>
OptionSpec sampling_option(const SamplingField& field, std::optional<Number>& target) {
  std::string flag = std::string("--") + field.name;
  std::ranges::replace(flag, '_', '-');
  return {flag, std::is_integral_v<Number> ? "N" : "X", field.help, [=, &target](const std::string& text) {
            const FlagValue given(flag.c_str(), text);
            if constexpr (std::is_integral_v<Number>) {
              target = given.integer(static_cast<int>(field.low), static_cast<int>(field.high));
            } else {
              target = given.number(static_cast<float>(field.low), static_cast<float>(field.high));
            }
          }};
}

void store_reasoning_effort(const std::string& text, Options& options) {
  if (std::ranges::count(kReasoningEfforts, text) == 0)
    refuse_choice("--reasoning-effort", "minimal, low, medium, high, xhigh or max", text);
  options.reasoning_effort = text;
}

void store_template(const std::string& path, Options& options) {
  options.engine.chat_template = read_text_file(path);
  if (is_blank(options.engine.chat_template))
    fail(ErrorKind::kInvalidArgument, "--chat-template-file: {} is empty", path);
}

void store_template_variables(const std::string& text, Options& options) {
  options.template_variables = parse_json(text, "--chat-template-kwargs");
  check_template_variables(options.template_variables, "--chat-template-kwargs");
}

// "none" stands for no breakers, and the two characters \n for a line break, which is hard to type.
void store_breaker(const std::string& text, SamplingOptions& sampling) {
  if (text.empty()) fail(ErrorKind::kInvalidArgument, "--dry-sequence-breaker must not be empty");
  if (!sampling.dry_sequence_breakers) sampling.dry_sequence_breakers.emplace();
  if (text != "none") sampling.dry_sequence_breakers->push_back(text == "\\n" ? "\n" : text);
}

void store_samplers(const std::string& text, SamplingOptions& sampling) {
  sampling.steps = steps_named(split_text(text, ";, "));
  if (sampling.steps->empty()) refuse_choice("--samplers", "names such as top_k;min_p;temperature", text);
}

OptionGroup reply_options(Options& options) {
  using Text = const std::string&;
  constexpr int kMost = std::numeric_limits<int>::max();
  return {
      "Reply",
      {integer_option("--max-tokens", "The longest reply", 1, kMost, [&](int count) { options.max_tokens = count; }),
       list_option("--stop", "TEXT", "End the answer before this text; may be repeated", options.stop),
       {"--ignore-eos", "", "Go on past the model's own end of reply",
        [&](Text text) { options.ignore_eos = is_on("--ignore-eos", text); }},
       {"--thinking", "on|off", "Whether the model thinks before it answers",
        [&](Text text) { options.thinking = is_on("--thinking", text); }},
       {"--reasoning-effort", "LEVEL", "How long the model thinks, if it has levels: low, medium or high",
        [&](Text text) { store_reasoning_effort(text, options); }},
       integer_option("--reasoning-budget", "The most tokens that a thought may take", 0, kMost,
                      [&](int count) { options.thought_budget = count; }),
       {"--chat-template-file", "FILE", "A Jinja template, in place of the model's",
        [&](Text text) { store_template(text, options); }},
       {"--chat-template-kwargs", "JSON", "An object of variables for the template",
        [&](Text text) { store_template_variables(text, options); }},
       engine_option("context", options.engine)}};
}

OptionGroup sampling_options(Options& options) {
  using Text = const std::string&;
  SamplingOptions& sampling = options.sampling;
  std::vector<OptionSpec> specs;
  visit_sampling_fields(
      [&](const SamplingField& field, auto& setting) { specs.push_back(sampling_option(field, setting)); }, sampling);
  specs.push_back({"--dry-sequence-breaker", "TEXT", "No repeat reaches back over this; may be repeated",
                   [&](Text text) { store_breaker(text, sampling); }, [&] { sampling.dry_sequence_breakers.reset(); }});
  specs.push_back({"--samplers", "NAMES", "The steps to take, in order, such as top_k;min_p;temperature",
                   [&](Text text) { store_samplers(text, sampling); }});
  specs.push_back({"--seed", "N", "The same seed gives the same reply (default: a fresh one)", [&](Text text) {
                     options.seed = parse_integer(text, "--seed", 0, std::numeric_limits<uint64_t>::max());
                   }});
  return {"Sampling (defaults come from the model)", std::move(specs)};
}

}  // namespace

void refuse_choice(const char* flag, const char* choices, const std::string& text) {
  fail(ErrorKind::kInvalidArgument, "{} must be {}, not \"{}\"", flag, choices, text);
}

OptionSpec integer_option(const char* flag, const char* help, int low, int high, const std::function<void(int)>& set) {
  return {flag, "N", help, [=](const std::string& text) { set(parse_int(text, flag, low, high)); }};
}

OptionSpec list_option(const char* flag, const char* type, const char* help, std::vector<std::string>& list) {
  const auto add = [flag, &list](const std::string& text) {
    if (text.empty()) fail(ErrorKind::kInvalidArgument, "{} must not be empty", flag);
    list.push_back(text);
  };
  return {flag, type, help, add, [&list] { list.clear(); }};
}

OptionSpec engine_option(std::string_view name, EngineOptions& engine, const char* other_help) {
  const EngineSetting& known = *find_engine_setting(name);
  return {known.flag, known.values, other_help != nullptr ? other_help : known.help,
          [&known, &engine](const std::string& text) { known.read(FlagValue(known.flag, text), engine); }};
}

OptionSpec draft_option(Options& options) {
  return {"--draft", "auto|off|lookup|recycle|mtp|MODEL", "Where drafts come from; MODEL may be a trained drafter",
          [&](const std::string& text) { options.draft = text; }};
}

std::vector<OptionSpec> memory_options(EngineOptions& engine) {
  std::vector<OptionSpec> specs;
  for (const char* name : {"device", "gpu_memory", "memory", "kv"}) specs.push_back(engine_option(name, engine));
  return specs;
}

OptionGroup machine_options(EngineOptions& engine) {
  std::vector<OptionSpec> specs = memory_options(engine);
  specs.insert(specs.begin(), engine_option("threads", engine));
  specs.push_back(engine_option("skip_experts", engine));
  return {"Machine", std::move(specs)};
}

std::vector<OptionGroup> generation_options(Options& options) {
  const OptionGroup drafts = {
      "Drafts (they change the speed, never the text)",
      {draft_option(options),
       integer_option("--draft-vocab", "Tokens that a draft model has beside those of the text (default: a sixth)", 1,
                      kMaxVocab, [&](int count) { options.engine.draft_vocab = count; }),
       engine_option("tree_size", options.engine)}};
  OptionGroup machine = machine_options(options.engine);
  machine.options.push_back(engine_option("prefix_cache", options.engine));
  const OptionGroup pictures = {
      "Pictures", {engine_option("image_tokens", options.engine), engine_option("tower", options.engine)}};
  return {reply_options(options), pictures, sampling_options(options), drafts, std::move(machine)};
}

}  // namespace coppice::cli
