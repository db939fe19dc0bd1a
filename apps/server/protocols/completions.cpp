// OpenAI's Chat Completions, and the plain Completions that they grew from.

#include "base/random_id.h"
#include "server/protocols/protocol.h"
#include "text/chat_messages.h"
#include "text/tokenizer.h"

namespace coppice::server {
namespace {

constexpr size_t kMostPrompts = 64;

class Choices : public Protocol {
 public:
  Json finish() final {
    Json whole = envelope(object_, choices_);
    whole["usage"] = {{"prompt_tokens", prompt_tokens_},
                      {"completion_tokens", reply_tokens_},
                      {"total_tokens", prompt_tokens_ + reply_tokens_},
                      {"prompt_tokens_details", {{"cached_tokens", cached_tokens_}}},
                      {"completion_tokens_details", {{"reasoning_tokens", thought_tokens_}}}};
    whole["timings"] = timings_;
    if (wants_usage_) {
      Json last = envelope(chunk_object_, Json::array());
      last.update({{"usage", whole["usage"]}, {"timings", timings_}});
      emit("", last);
    }
    events += "data: [DONE]\n\n";
    return whole;
  }

 protected:
  Choices(const JsonField& body, const char* id_prefix, const char* object, const char* chunk_object)
      : Protocol(body), id_(id_prefix + random_id(24)), object_(object), chunk_object_(chunk_object) {
    const JsonField options = body["stream_options"];
    wants_usage_ = options.given() && options["include_usage"].json() == true;
  }

  const ChatRequest& request() const { return requests[choices_.size() / requests.front().choices]; }
  bool is_first_of_its_prompt() const { return choices_.size() % requests.front().choices == 0; }

  void emit_choice(Json choice, const Json& extras = Json::object()) {
    if (!streams) return;
    choice["index"] = choices_.size();
    choice.emplace("finish_reason", nullptr);
    Json chunk = envelope(chunk_object_, Json::array({std::move(choice)}));
    chunk.update(extras);
    emit("", chunk);
  }

  // `last` is the choice's last chunk.
  void add_choice(const ChatTurn& turn, Json whole, Json last, Json extras = Json::object()) {
    const Reply& reply = turn.reply;
    prompt_tokens_ += is_first_of_its_prompt() ? turn.prompt_tokens : 0;
    cached_tokens_ += is_first_of_its_prompt() ? reply.cached_tokens : 0;
    reply_tokens_ += turn.reply_tokens;
    thought_tokens_ += reply.thought_tokens;
    const int read = turn.prompt_tokens - reply.cached_tokens;
    const auto rate = [](int tokens, double seconds) { return seconds > 0 ? tokens / seconds : 0; };
    extras["timings"] = timings_ = {{"cache_n", reply.cached_tokens},
                                    {"prompt_n", read},
                                    {"prompt_ms", 1000 * reply.prefill_seconds},
                                    {"prompt_per_second", rate(read, reply.prefill_seconds)},
                                    {"predicted_n", turn.reply_tokens},
                                    {"predicted_ms", 1000 * reply.decode_seconds},
                                    {"predicted_per_second", rate(turn.reply_tokens - 1, reply.decode_seconds)},
                                    {"draft_n", reply.drafted_tokens},
                                    {"draft_n_accepted", reply.accepted_tokens},
                                    {"target_passes", reply.target_passes}};
    whole["finish_reason"] = last["finish_reason"] = reply.finish_reason == FinishReason::kLength ? "length"
                                                     : turn.calls.empty()                         ? "stop"
                                                                                                  : "tool_calls";
    emit_choice(std::move(last), extras);
    whole["index"] = choices_.size();
    choices_.push_back(std::move(whole));
  }

 private:
  Json envelope(const char* object, Json choices) const {
    return {{"id", id_}, {"object", object}, {"created", created_}, {"model", model}, {"choices", std::move(choices)}};
  }

  std::string id_;
  const char* object_;
  const char* chunk_object_;
  bool wants_usage_ = false;
  Json choices_ = Json::array();
  Json timings_;  // Of the last choice, under llama-server's names.
  int prompt_tokens_ = 0;
  int cached_tokens_ = 0;
  int reply_tokens_ = 0;
  int thought_tokens_ = 0;
};

class ChatCompletion final : public Choices {
 public:
  explicit ChatCompletion(const JsonField& body)
      : Choices(body, "chatcmpl-", "chat.completion", "chat.completion.chunk"),
        traces_(body["trace_drafts"].json() == true) {
    requests.push_back(parse_chat_request(body.json(), "", UnknownFields::kIgnore));
  }

  void start(int /*prompt_tokens*/) override {
    logprobs_.clear();
    sent_logprobs_ = 0;
    emit_delta({{"role", "assistant"}, {"content", nullptr}});
  }

  void token(const ReplyToken& token) override {
    if (request().logprobs) logprobs_.push_back(logprobs_of(token));
    if (traces_) drafted_.push_back(token.drafted);
  }

  void thought(std::string_view text) override { emit_delta({{"reasoning_content", text}}); }
  void text(std::string_view text) override { emit_delta({{"content", text}}); }

  void call(const CallPiece& piece) override {
    Json call = piece.id.empty() ? Json{{"function", {{"arguments", piece.arguments}}}}
                                 : make_call(piece.id, piece.name, piece.arguments);
    call["index"] = piece.index;
    emit_delta({{"tool_calls", Json::array({std::move(call)})}});
  }

  void end_choice(const ChatTurn& turn) override {
    Json message = make_message("assistant", turn.reply.text);
    if (turn.reply.text.empty() && !turn.calls.empty()) message["content"] = nullptr;
    if (!turn.reply.thought.empty()) message["reasoning_content"] = turn.reply.thought;
    for (const ToolCall& call : turn.calls)
      message["tool_calls"].push_back(make_call(call.id, call.name, call.arguments));
    add_choice(turn, {{"message", std::move(message)}, {"logprobs", logprobs_from(0)}}, choice_with(Json::object()),
               take_trace());
  }

 private:
  Json logprobs_from(size_t first) const {
    if (!request().logprobs) return nullptr;
    return {{"content", Json::array_t(logprobs_.begin() + static_cast<ptrdiff_t>(first), logprobs_.end())}};
  }

  Json choice_with(Json delta) {
    return {{"delta", std::move(delta)}, {"logprobs", logprobs_from(std::exchange(sent_logprobs_, logprobs_.size()))}};
  }

  Json take_trace() { return traces_ ? Json{{"drafted", std::exchange(drafted_, {})}} : Json::object(); }

  void emit_delta(Json delta) {
    if (streams) emit_choice(choice_with(std::move(delta)), take_trace());
  }

  bool traces_;
  std::vector<bool> drafted_;  // For each token since the last chunk.
  Json::array_t logprobs_;
  size_t sent_logprobs_ = 0;
};

class Completion final : public Choices {
 public:
  explicit Completion(const JsonField& body)
      : Choices(body, "cmpl-", "text_completion", "text_completion"),
        echoes_(body["echo"].given() && body["echo"].boolean()) {
    ChatRequest request;
    parse_reply_settings(body.json(), UnknownFields::kIgnore, request);
    if (echoes_ && request.logprobs) body["echo"].unsupported("giving the prompt's logprobs");
    const JsonField given = body["prompt"];
    const bool is_batch = given.json().is_array() && !given.json().empty() && !given.json().front().is_number();
    if (is_batch && given.json().size() > kMostPrompts)
      given.invalid("more than " + std::to_string(kMostPrompts) + " prompts");
    for (const JsonField& prompt : is_batch ? given.list() : std::vector{given}) {
      if (!prompt.json().is_string() && !prompt.json().is_array()) prompt.expected("a string or a list of token ids");
      if (prompt.json().is_array()) {
        for (const Json& token : prompt.json()) JsonField(token, "prompt").integer(0, INT32_MAX);
      }
      requests.emplace_back(request).prompt = prompt.json();
    }
  }

  void start(int /*prompt_tokens*/) override {
    tokens_.clear();
    offsets_.clear();
    sent_tokens_ = 0;
    characters_ = 0;
    text_.clear();
    if (!echoes_) return;
    const Json& prompt = request().prompt;
    std::string echoed = prompt.is_string() ? prompt.get<std::string>() : "";
    if (prompt.is_array()) {
      for (const Json& token : prompt) echoed += tokenizer->piece(token.get<TokenId>());
    }
    text(echoed);
  }

  void token(const ReplyToken& token) override {
    if (!request().logprobs) return;
    tokens_.push_back(logprobs_of(token));
    offsets_.push_back(characters_);
  }

  void text(std::string_view text) override {
    text_ += text;
    characters_ += std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
    if (streams) emit_choice(chunk_with(text));
  }

  void end_choice(const ChatTurn& turn) override {
    add_choice(turn, {{"text", text_}, {"logprobs", logprobs_from(0)}}, chunk_with(""));
  }

 private:
  Json chunk_with(std::string_view text) {
    return {{"text", text}, {"logprobs", logprobs_from(std::exchange(sent_tokens_, tokens_.size()))}};
  }

  Json logprobs_from(size_t first) const {
    if (!request().logprobs) return nullptr;
    Json json;
    for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) json[key] = Json::array();
    for (size_t i = first; i < tokens_.size(); ++i) {
      json["tokens"].push_back(tokens_[i]["token"]);
      json["token_logprobs"].push_back(tokens_[i]["logprob"]);
      json["text_offset"].push_back(offsets_[i]);
      Json& likeliest = json["top_logprobs"].emplace_back(Json::object());
      for (const Json& entry : tokens_[i]["top_logprobs"])
        likeliest.emplace(entry["token"].get<std::string>(), Json(entry["logprob"]));
    }
    return json;
  }

  bool echoes_;
  std::string text_;
  int64_t characters_ = 0;
  Json::array_t tokens_;
  std::vector<int64_t> offsets_;
  size_t sent_tokens_ = 0;
};

}  // namespace

std::unique_ptr<Protocol> read_chat_completion(const Json& body, const Log& /*log*/) {
  return std::make_unique<ChatCompletion>(JsonField(body, ""));
}

std::unique_ptr<Protocol> read_completion(const Json& body, const Log& /*log*/) {
  return std::make_unique<Completion>(JsonField(body, ""));
}

}  // namespace coppice::server
