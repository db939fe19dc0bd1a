#include "base/error.h"
#include "cli/commands.h"
#include "cli/expert_figures.h"
#include "cli/models.h"
#include "cli/replies.h"
#include "cli/run_prompt.h"
#include "cli/text_input.h"
#include "text/chat_messages.h"
#include "text/chat_pictures.h"
#include "text/schema/schema_check.h"

namespace coppice::cli {
namespace {

Json read_schema_flag(const std::string& value) {
  const size_t start = value.find_first_not_of(" \t\r\n");
  const bool is_text = start == std::string::npos || value[start] == '{';
  const std::string origin = is_text ? "--schema" : value;
  Json schema = parse_json(is_text ? value : read_text_file(value), origin);
  check_schema(JsonField(schema, origin));
  return schema;
}

ChatRequest read_run_request(const Options& options) {
  ChatRequest request;
  if (const std::optional<std::string>& path = options.messages_file) {
    request = parse_chat_request(parse_json(read_text_file(*path), *path), *path);
    if (request.choices > 1 || request.logprobs) {
      fail(ErrorKind::kUnsupported, "{}: {} is supported only by `coppice serve`", *path,
           request.logprobs ? "logprobs" : "n");
    }
  }
  if (options.schema) {
    request.schema = read_schema_flag(*options.schema);
    request.grammar.clear();
  }
  return with_flags(std::move(request), options);
}

Json run_json(const OpenedModel& opened, const Options& options, const ChatTurn& turn) {
  const Reply& reply = turn.reply;
  const Engine* engine = opened.model->engine();
  Json json = opened.installed ? model_json(*opened.installed) : Json{{"model", options.model}};
  json["device"] = engine != nullptr ? engine->device() : "cloud";
  json["text"] = reply.text;
  json["reasoning_content"] = reply.thought;
  for (const ToolCall& call : turn.calls) json["tool_calls"].push_back(make_call(call.id, call.name, call.arguments));
  json["tokens"] = reply.tokens;
  json["prompt_tokens"] = turn.prompt;
  json["finish_reason"] = finish_reason_name(reply.finish_reason);
  json["seed"] = reply.seed;
  json["prefill_seconds"] = reply.prefill_seconds;
  json["decode_seconds"] = reply.decode_seconds;
  json["draft_seconds"] = reply.draft_seconds;
  json["target_passes"] = reply.target_passes;
  json["drafted_tokens"] = reply.drafted_tokens;
  json["accepted_tokens"] = reply.accepted_tokens;
  add_expert_figures(json, reply.prefill_experts, reply.decode_experts);
  json["memory_bytes"] = engine != nullptr ? engine->memory_bytes() : 0;
  return json;
}

}  // namespace

void run_command(const Options& options) {
  // Bad input is refused before anything is downloaded.
  ChatRequest request = read_run_request(options);
  Json pictures = read_pictures(options.images);
  RunPrompt input(options);
  const OpenedModel opened = open_model(options.model, options);
  fill_from_flags(request, opened.options);
  const std::optional<std::string> prompt = input.finish();
  if (prompt || !pictures.empty())
    attach_pictures(request.messages.emplace_back(make_message("user", prompt.value_or(""))), std::move(pictures));
  fetch_tower(*opened.model, request);
  const bool is_base = opened.installed && opened.installed->info.chat_template.empty();
  if (options.raw || (is_base && !options.system && !options.messages_file && options.images.empty())) {
    if (!options.raw)
      note(fmt::format("{} has no chat template: continuing the prompt as raw text", opened.installed->name));
    request.prompt = prompt.value_or("");
  } else {
    check_thinking_flag(*opened.model, options);
  }
  ReplyDisplay display(options);
  ReplyControls controls = display.controls();
  controls.may_continue = false;
  const ChatTurn turn = opened.model->answer(request, controls);
  if (options.json) print_json(run_json(opened, options, turn));
  display.finish(turn);
  if (turn.reply.finish_reason == FinishReason::kCancelled) fail(ErrorKind::kCancelled, "interrupted");
  input.check_nothing_came_late();
}

}  // namespace coppice::cli
