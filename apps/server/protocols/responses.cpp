// The replies of OpenAI's Responses API.

#include "base/random_id.h"
#include "decode/sampler.h"
#include "server/protocols/answer_logprobs.h"
#include "server/protocols/responses_object.h"
#include "server/protocols/responses_request.h"

namespace coppice::server {
namespace {

class ResponseStream final : public Protocol {
 public:
  ResponseStream(const JsonField& body, const Log& log) : Protocol(body) {
    ResponsesRequest request = read_responses_request(body, log);
    requests.push_back(std::move(request.chat));
    repeats_reply = streams;
    tools_ = std::move(request.tools);
    response_ = make_response_object(body, requests.front(), created_);
    const JsonField reasoning = body["reasoning"];
    wants_summary_ = reasoning.given() && (reasoning["summary"].given() || reasoning["generate_summary"].given());
  }

  void sampling(const Sampling& in_force) override {
    response_["temperature"] = json_number(in_force.temperature);
    response_["top_p"] = json_number(in_force.top_p);
    response_["presence_penalty"] = json_number(in_force.presence_penalty);
    response_["frequency_penalty"] = json_number(in_force.frequency_penalty);
  }

  void start(int /*prompt_tokens*/) override {
    response_["model"] = model;
    if (!streams) return;
    announce("created", {{"response", response_}});
    announce("in_progress", {{"response", response_}});
    brief_response_ = response_;
    brief_response_.update({{"instructions", nullptr}, {"tools", Json::array()}});
  }

  void token(const ReplyToken& token) override {
    if (requests.front().logprobs) answer_logprobs_.add_token(*tokenizer, token);
  }

  void thought(std::string_view text) override {
    if (!is_open("reasoning")) {
      open("rs_", {{"type", "reasoning"}, {"summary", Json::array()}, {"content", Json::array()}});
      open_part({{"type", "reasoning_text"}, {"text", ""}});
    }
    item_["content"][0]["text"].get_ref<std::string&>() += text;
    announce_in_item("reasoning_text.delta", {{"content_index", 0}, {"delta", text}});
  }

  void text(std::string_view text) override {
    if (!is_open_message("output_text")) {
      open_message(
          {{"type", "output_text"}, {"text", ""}, {"annotations", Json::array()}, {"logprobs", Json::array()}});
    }
    Json& part = item_["content"][0];
    part["text"].get_ref<std::string&>() += text;
    Json::array_t logprobs = answer_logprobs_.take(text);
    for (const Json& entry : logprobs) part["logprobs"].push_back(entry);
    announce_in_item("output_text.delta", {{"content_index", 0}, {"delta", text}, {"logprobs", std::move(logprobs)}});
  }

  void refusal(std::string_view reason) override {
    if (!is_open_message("refusal")) open_message({{"type", "refusal"}, {"refusal", ""}});
    item_["content"][0]["refusal"].get_ref<std::string&>() += reason;
    announce_in_item("refusal.delta", {{"content_index", 0}, {"delta", reason}});
  }

  void call(const CallPiece& piece) override {
    answer_logprobs_.note_call();
    if (!piece.id.empty()) {
      const DeclaredTool tool = tools_.find(piece.name);
      Json item = {{"type", tool.takes_text ? "custom_tool_call" : "function_call"},
                   {"call_id", piece.id},
                   {"name", tool.name},
                   {tool.takes_text ? "input" : "arguments", ""}};
      if (!tool.group.empty()) item["namespace"] = tool.group;
      open("fc_", std::move(item));
    }
    if (piece.arguments.empty()) return;
    item_[is_open("function_call") ? "arguments" : "input"].get_ref<std::string&>() += piece.arguments;
    if (is_open("function_call")) announce_in_item("function_call_arguments.delta", {{"delta", piece.arguments}});
  }

  void end_choice(const ChatTurn& turn) override {
    const bool filtered = turn.reply.finish_reason == FinishReason::kContentFilter;
    const bool cut = filtered || was_cut_off(turn);
    close(is_open_call() ? is_whole(turn.calls.back()) : !cut);
    response_["status"] = cut ? "incomplete" : "completed";
    if (cut) response_["incomplete_details"] = {{"reason", filtered ? "content_filter" : "max_output_tokens"}};
    if (!cut) response_["completed_at"] = std::time(nullptr);
    response_["usage"] = {
        {"input_tokens", turn.prompt_tokens},
        {"input_tokens_details", {{"cached_tokens", turn.reply.cached_tokens}, {"cache_write_tokens", 0}}},
        {"output_tokens", turn.reply_tokens},
        {"output_tokens_details", {{"reasoning_tokens", turn.reply.thought_tokens}}},
        {"total_tokens", turn.prompt_tokens + turn.reply_tokens}};
  }

  Json finish() override {
    end_stream();
    return std::move(response_);
  }

  // Codex's idle timer counts events, not comments.
  void keep_alive() override {
    Protocol::keep_alive();
    announce("in_progress", {{"response", brief_response_}});
  }

  // The item in progress gets no event of its own, on which a client would act.
  void report(const Failure& failure) override {
    if (!item_.is_null()) {
      item_["status"] = "incomplete";
      response_["output"].push_back(std::exchange(item_, nullptr));
    }
    response_["status"] = "failed";
    response_["error"] = {{"code", failure.status == 429 ? "rate_limit_exceeded" : "server_error"},
                          {"message", failure.message}};
    end_stream();
  }

 private:
  void announce(const std::string& what, const Json& fields) {
    if (!streams) return;
    Json event = {{"type", "response." + what}, {"sequence_number", sequence_++}};
    event.update(fields);
    emit("response." + what, event);
  }

  void end_stream() {
    if (!streams) return;
    announce(response_["status"].get<std::string>(), {{"response", response_}});
    emit_done();
  }

  void announce_in_item(const std::string& what, Json fields) {
    if (!streams) return;
    fields.update({{"item_id", item_["id"]}, {"output_index", response_["output"].size()}});
    announce(what, fields);
  }

  bool is_open(const char* type) const { return !item_.is_null() && item_["type"] == type; }
  bool is_open_call() const { return is_open("function_call") || is_open("custom_tool_call"); }
  bool is_open_message(const char* part) const { return is_open("message") && item_["content"][0]["type"] == part; }

  void open(const char* id_prefix, Json item) {
    close(!is_open_call() ||
          is_json_object(item_[is_open("function_call") ? "arguments" : "input"].get_ref<const std::string&>()));
    item_ = std::move(item);
    item_.update({{"id", id_prefix + random_id(24)}, {"status", "in_progress"}});
    announce("output_item.added", {{"output_index", response_["output"].size()}, {"item", item_}});
  }

  void open_part(Json part) {
    announce_in_item("content_part.added", {{"content_index", 0}, {"part", part}});
    item_["content"].push_back(std::move(part));
  }

  void open_message(Json part) {
    open("msg_", {{"type", "message"}, {"role", "assistant"}, {"content", Json::array()}});
    open_part(std::move(part));
  }

  void close(bool is_complete) {
    if (item_.is_null()) return;
    if (!is_open_call()) {
      close_part();
    } else if (is_complete) {
      close_call();
    }
    if (wants_summary_ && is_open("reasoning")) add_summary();
    item_["status"] = is_complete ? "completed" : "incomplete";
    if (streams) announce("output_item.done", {{"output_index", response_["output"].size()}, {"item", item_}});
    response_["output"].push_back(std::exchange(item_, nullptr));
  }

  void close_call() {
    if (is_open("function_call")) {
      return announce_in_item("function_call_arguments.done",
                              {{"name", item_["name"]}, {"arguments", item_["arguments"]}});
    }
    const Json arguments = Json::parse(item_["input"].get_ref<const std::string&>(), nullptr, false);
    if (arguments.contains("input") && arguments["input"].is_string()) item_["input"] = arguments["input"];
    announce_in_item("custom_tool_call_input.delta", {{"delta", item_["input"]}});
    announce_in_item("custom_tool_call_input.done", {{"input", item_["input"]}});
  }

  void close_part() {
    if (!streams) return;
    const Json& part = item_["content"][0];
    Json done = {{"content_index", 0}};
    for (const char* key : {"text", "refusal", "logprobs"}) {
      if (part.contains(key)) done[key] = part[key];
    }
    announce_in_item(part["type"].get<std::string>() + ".done", std::move(done));
    announce_in_item("content_part.done", {{"content_index", 0}, {"part", part}});
  }

  // Some clients show a thought only as its summary, so the summary is the whole thought.
  void add_summary() {
    Json part = {{"type", "summary_text"}, {"text", ""}};
    announce_in_item("reasoning_summary_part.added", {{"summary_index", 0}, {"part", part}});
    part["text"] = item_["content"][0]["text"];
    announce_in_item("reasoning_summary_text.delta", {{"summary_index", 0}, {"delta", part["text"]}});
    announce_in_item("reasoning_summary_text.done", {{"summary_index", 0}, {"text", part["text"]}});
    announce_in_item("reasoning_summary_part.done", {{"summary_index", 0}, {"part", part}});
    item_["summary"].push_back(std::move(part));
  }

  ResponsesTools tools_;
  bool wants_summary_ = false;
  Json response_;
  Json brief_response_;  // As it was at the start, without what may be long.
  Json item_;            // The one in progress.
  AnswerLogprobs answer_logprobs_;
  int sequence_ = 0;
};

}  // namespace

std::unique_ptr<Protocol> read_response(const Json& body, const Log& log) {
  return std::make_unique<ResponseStream>(JsonField(body, ""), log);
}

}  // namespace coppice::server
