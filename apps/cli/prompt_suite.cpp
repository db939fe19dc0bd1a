#include "cli/prompt_suite.h"

#include <cmath>
#include <sstream>

#include "base/error.h"
#include "cli/expert_figures.h"
#include "cli/numbers.h"
#include "cli/replies.h"
#include "cli/text_input.h"

namespace coppice::cli {
namespace {

constexpr int kSuiteMaxTokens = 256;

// Sums over some replies.
struct SuiteTotals {
  void add(const Reply& reply) {
    tokens += static_cast<int64_t>(reply.tokens.size());
    decoded += decoded_tokens(reply);
    target_passes += reply.target_passes;
    drafted_tokens += reply.drafted_tokens;
    accepted_tokens += reply.accepted_tokens;
    decode_seconds += reply.decode_seconds;
    draft_seconds += reply.draft_seconds;
  }

  double tok_s() const { return ratio(decoded, decode_seconds); }
  double tokens_per_pass() const { return ratio(decoded, target_passes); }

  void write_to(Json& json) const {
    json["tokens"] = tokens;
    json["decode_seconds"] = decode_seconds;
    json["draft_seconds"] = draft_seconds;
    json["target_passes"] = target_passes;
    json["drafted_tokens"] = drafted_tokens;
    json["accepted_tokens"] = accepted_tokens;
    json["tok_s"] = tok_s();
    json["tokens_per_pass"] = tokens_per_pass();
  }

  int64_t tokens = 0;
  int64_t decoded = 0;
  int64_t target_passes = 0;
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;
  double decode_seconds = 0;
  double draft_seconds = 0;
};

std::string suite_label(const Json& line, const char* key, const std::string& fallback, const std::string& origin) {
  const auto value = line.find(key);
  if (value == line.end() || value->is_null()) return fallback;
  if (value->is_structured()) fail(ErrorKind::kInvalidArgument, "{}: {} must be a string or a number", origin, key);
  return value->is_string() ? value->get<std::string>() : value->dump();
}

Reply answer_suite_prompt(ChatModel& model, const SuitePrompt& prompt, const Options& options) {
  ChatRequest request = prompt.request;
  request.sampling.temperature = 0;
  request.sampling.repetition_penalty = 1;
  request.sampling.presence_penalty = 0;
  request.sampling.frequency_penalty = 0;
  request.seed = 0;
  request.max_tokens = kSuiteMaxTokens;
  ReplyControls controls;
  controls.may_continue = false;
  model.engine()->reset();
  try {
    return model.answer(with_flags(request, options), controls).reply;
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", prompt.origin, error.what());
  }
}

}  // namespace

std::vector<SuitePrompt> read_prompt_suite(const std::string& path) {
  std::vector<SuitePrompt> prompts;
  std::istringstream lines(read_text_file(path));
  std::string text;
  for (int number = 1; std::getline(lines, text); ++number) {
    if (is_blank(text)) continue;
    const std::string origin = fmt::format("{}, line {}", path, number);
    const Json line = parse_json(text, origin);
    if (!line.contains("messages")) {
      fail(ErrorKind::kInvalidArgument, "{}: each line must be a JSON object with \"messages\"", origin);
    }
    Json request;
    request["messages"] = line["messages"];
    prompts.push_back({origin, suite_label(line, "task", "all", origin),
                       suite_label(line, "id", std::to_string(number), origin), parse_chat_request(request, origin)});
  }
  if (prompts.empty()) fail(ErrorKind::kInvalidArgument, "{} has no prompts", path);
  return prompts;
}

Json run_prompt_suite(ChatModel& model, const std::vector<SuitePrompt>& prompts, const Options& options) {
  Json json;
  std::map<std::string, SuiteTotals> tasks;
  ExpertStats prefill_experts;
  ExpertStats decode_experts;
  for (const SuitePrompt& prompt : prompts) {
    const Reply reply = answer_suite_prompt(model, prompt, options);
    tasks[prompt.task].add(reply);
    prefill_experts = prefill_experts + reply.prefill_experts;
    decode_experts = decode_experts + reply.decode_experts;
    SuiteTotals totals;
    totals.add(reply);
    Json& entry = json["prompts"].emplace_back();
    entry["task"] = prompt.task;
    entry["id"] = prompt.id;
    totals.write_to(entry);
    entry["prefill_seconds"] = reply.prefill_seconds;
    entry["text"] = reply.text;
    note(fmt::format("[{}/{}] {} {}: {} tokens, {:.1f} tok/s, {:.2f} tokens per pass", json["prompts"].size(),
                     prompts.size(), prompt.task, prompt.id, totals.tokens, totals.tok_s(), totals.tokens_per_pass()));
  }
  double geomean = 1;
  for (const auto& [task, totals] : tasks) {
    totals.write_to(json["tasks"][task]);
    geomean *= std::pow(totals.tok_s(), 1.0 / static_cast<double>(tasks.size()));
  }
  json["geomean_tok_s"] = geomean;
  add_expert_figures(json, prefill_experts, decode_experts);
  return json;
}

}  // namespace coppice::cli
