#include "server/ollama/ollama_reply.h"

#include <utility>

#include "base/system.h"
#include "server/keep_alive.h"
#include "server/ollama/ollama_request.h"
#include "server/ollama/ollama_time.h"
#include "server/protocols/answer_logprobs.h"

namespace coppice::server {
namespace {

int64_t in_nanoseconds(double seconds) { return std::llround(seconds * 1e9); }

// Valid JSON has line breaks only between its tokens.
std::string on_one_line(std::string json) {
  std::erase_if(json, [](char byte) { return byte == '\n' || byte == '\r'; });
  return json;
}

// Its arguments are an object, so a call cannot be streamed, and one that was cut off is left out.
Json ollama_calls(const ChatTurn& turn) {
  Json calls = Json::array();
  for (const ToolCall& call : turn.calls) {
    if (!is_whole(call)) continue;
    const Json function = {
        {"index", calls.size()}, {"name", call.name}, {"arguments", raw_json(on_one_line(call.arguments))}};
    calls.push_back({{"id", call.id}, {"function", function}});
  }
  return calls;
}

class OllamaReply final : public Protocol {
 public:
  OllamaReply(const JsonField& body, bool is_chat) : Protocol(body), is_chat_(is_chat) {
    streams = body["stream"].boolean_or(true);
    keep_alive_seconds = read_keep_alive(body);
    requests.push_back(is_chat ? read_ollama_chat_request(body) : read_ollama_generate_request(body));
    if (std::string suffix = is_chat ? "" : body["suffix"].string_or_empty(); !suffix.empty())
      gap = Infill{body["prompt"].string_or_empty(), std::move(suffix)};
  }

  void start(int /*prompt_tokens*/) override { load_seconds_ = watch_.seconds(); }

  void token(const ReplyToken& token) override {
    if (requests.front().logprobs) answer_logprobs_.add_token(*tokenizer, token);
  }

  void thought(std::string_view text) override {
    if (streams) emit_line(part("", text));
  }

  void text(std::string_view text) override {
    for (Json& entry : answer_logprobs_.take(text)) logprobs_.push_back(std::move(entry));
    if (streams) emit_line(part(text));
  }

  void call(const CallPiece& /*piece*/) override { answer_logprobs_.note_call(); }

  void end_choice(const ChatTurn& turn) override {
    const Reply& reply = turn.reply;
    const Json calls = ollama_calls(turn);
    if (streams && !calls.empty()) emit_line(part("", "", calls));
    last_ = streams ? part("") : part(reply.text + turn.refusal, reply.thought, calls);
    last_.update({{"done", true},
                  {"done_reason", was_cut_off(turn) ? "length" : "stop"},
                  {"total_duration", in_nanoseconds(watch_.seconds())},
                  {"load_duration", in_nanoseconds(load_seconds_)},
                  {"prompt_eval_count", turn.prompt_tokens},
                  {"prompt_eval_duration", in_nanoseconds(reply.prefill_seconds)},
                  {"eval_count", turn.reply_tokens},
                  {"eval_duration", in_nanoseconds(reply.decode_seconds)}});
    emit_line(last_);
  }

  Json finish() override { return std::move(last_); }
  void keep_alive() override { emit_line(part("")); }
  void report(const Failure& failure) override { emit_line(failure.for_ollama()); }

 private:
  Json part(std::string_view text, std::string_view thought = "", const Json& calls = {}) {
    Json json = {{"model", model}, {"created_at", ollama_time()}, {"done", false}};
    if (!logprobs_.empty()) json["logprobs"] = std::exchange(logprobs_, {});
    Json& holder = is_chat_ ? json["message"] = {{"role", "assistant"}} : json;
    holder[is_chat_ ? "content" : "response"] = text;
    if (!thought.empty()) holder["thinking"] = thought;
    if (!calls.empty()) holder["tool_calls"] = calls;
    return json;
  }

  void emit_line(const Json& json) {
    if (streams) events += wire_text(json) + "\n";
  }

  bool is_chat_;
  Stopwatch watch_;
  double load_seconds_ = 0;
  AnswerLogprobs answer_logprobs_;
  Json::array_t logprobs_;  // Not yet sent.
  Json last_;
};

}  // namespace

std::unique_ptr<Protocol> read_ollama_chat(const Json& body, const Log& /*log*/) {
  return std::make_unique<OllamaReply>(JsonField(body, ""), true);
}

std::unique_ptr<Protocol> read_ollama_generate(const Json& body, const Log& /*log*/) {
  return std::make_unique<OllamaReply>(JsonField(body, ""), false);
}

std::optional<double> read_keep_alive(const JsonField& body) {
  const JsonField given = body["keep_alive"];
  if (!given.given()) return std::nullopt;
  const Json& json = given.json();
  return parse_keep_alive(json.is_number() ? fmt::format("{:f}", json.get<double>()) : given.string(), "keep_alive");
}

}  // namespace coppice::server
