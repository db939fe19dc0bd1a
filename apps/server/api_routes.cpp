#include "server/api_routes.h"

#include "base/error.h"
#include "base/system.h"
#include "server/protocols/tokens.h"
#include "server/reply_room.h"
#include "server/request_cost.h"
#include "text/tokenizer.h"

namespace coppice::server {
namespace {

constexpr double kKeepAliveSeconds = 2;

ServedModel model_for(const Call& call, const Json& body) {
  const JsonField name = JsonField(body, "")["model"];
  return call.service.models.acquire(name.given() ? name.string() : "", [&] { return call.exchange.is_over(); });
}

// Passes a reply to its protocol, and sends the events that come of it.
class Relay {
 public:
  Relay(Protocol& protocol, Exchange& exchange, ReplyRoom& room)
      : protocol_(protocol), exchange_(exchange), room_(room) {}

  ReplyControls controls() {
    ReplyControls controls;
    controls.cancelled = [this] { return exchange_.is_over(); };
    controls.on_sampling = [this](const Sampling& in_force) { protocol_.sampling(in_force); };
    controls.on_accepted = [this](int tokens) {
      room_.on_accepted();
      protocol_.start(tokens);
      flush();
    };
    controls.on_prompt_token = [this](const ReplyToken& token) { protocol_.prompt_token(token); };
    controls.on_token = [this](const ReplyToken& token) { protocol_.token(token), keep_alive(); };
    controls.on_thought = [this](std::string_view text) {
      room_.on_text(text);
      protocol_.thought(text);
      flush();
    };
    controls.on_text = [this](std::string_view text) {
      room_.on_text(text);
      protocol_.text(text);
      flush();
    };
    controls.on_refusal = [this](std::string_view text) {
      room_.on_text(text);
      protocol_.refusal(text);
      flush();
    };
    controls.on_call = [this](const CallPiece& piece) {
      room_.on_text(piece.arguments);
      protocol_.call(piece);
      flush();
    };
    controls.on_quiet = [this] { keep_alive(); };
    return controls;
  }

  void flush() {
    if (protocol_.streams) exchange_.send_events(std::exchange(protocol_.events, {}));
    silence_ = {};
  }

 private:
  void keep_alive() {
    if (protocol_.streams && silence_.seconds() >= kKeepAliveSeconds) protocol_.keep_alive(), flush();
  }

  Protocol& protocol_;
  Exchange& exchange_;
  ReplyRoom& room_;
  Stopwatch silence_;
};

void answer_choices(Service& service, const ServedModel& served, Protocol& protocol, Relay& relay) {
  for (size_t index = 0; index < protocol.requests.size(); ++index) {
    ChatRequest& request = protocol.requests[index];
    for (int choice = 0; choice < request.choices; ++choice) {
      const ChatTurn turn = served.model->answer(request, relay.controls());
      const Reply& reply = turn.reply;
      service.metrics.count_turn(served.name, turn);
      service.log(fmt::format("{}: prompt of {} ({} cached) in {:.2f} s, {} tokens in {:.2f} s{}", served.name,
                              turn.prompt_tokens, reply.cached_tokens, reply.prefill_seconds, turn.reply_tokens,
                              reply.decode_seconds,
                              reply.finish_reason == FinishReason::kCancelled ? ", cancelled" : ""));
      if (!reply.warning.empty()) service.log(reply.warning);
      if (reply.finish_reason == FinishReason::kCancelled) fail(ErrorKind::kCancelled, "the server is stopping");
      protocol.end_choice(turn);
      if (request.seed) *request.seed += 1;
    }
  }
}

template <auto read>
void generate(const Call& call) {
  const Json body = call.body();
  call.memory.take(batch_cost(body), "its batch of prompts");
  const std::unique_ptr<Protocol> protocol = read(body, call.service.log);
  const ServedModel served = model_for(call, body);
  protocol->model = served.name;
  if (const Engine* engine = served.model->engine()) protocol->tokenizer = &engine->tokenizer();
  for (ChatRequest& request : protocol->requests) call.service.fill_defaults(request);
  ReplyRoom room(call.memory, *protocol, served.model->engine());
  call.exchange.drop_body();
  Relay relay(*protocol, call.exchange, room);
  try {
    answer_choices(call.service, served, *protocol, relay);
  } catch (const std::exception&) {
    if (call.exchange.status != 0) protocol->report(Failure::current()), relay.flush();
    throw;
  }
  const Json whole = protocol->finish();
  protocol->streams ? relay.flush() : call.exchange.send(json_response(whole));
}

template <auto read>
int count_tokens(const Call& call) {
  const Json body = call.body();
  ChatRequest request = std::move(read(body, call.service.log)->requests.front());
  call.service.fill_defaults(request);
  take_prompt_room(call.memory, {&request, 1});
  return model_for(call, body).model->count_tokens(request);
}

void count_message_tokens(const Call& call) {
  call.exchange.send(json_response({{"input_tokens", count_tokens<read_message>(call)}}));
}

void count_response_tokens(const Call& call) {
  call.exchange.send(
      json_response({{"object", "response.input_tokens"}, {"input_tokens", count_tokens<read_response>(call)}}));
}

const Tokenizer& tokenizer_of(const ServedModel& served) {
  if (served.model->engine() == nullptr) fail(ErrorKind::kUnsupported, "a cloud model has no tokenizer here");
  return served.model->engine()->tokenizer();
}

void tokenize(const Call& call) {
  const Json body = call.body();
  const JsonField field(body, "");
  // The tokens, which are at most as many as the bytes, take as much again as JSON, or twice that with their pieces.
  const uint64_t copies = field["with_pieces"].boolean_or(false) ? 3 : 2;
  const Json& content = field["content"].json();
  call.memory.take(
      copies * tokenizing_cost(content.is_string() ? field["content"].string().size() : json_text(content).size()),
      "its tokens");
  call.exchange.send(json_response(answer_tokenize(field, tokenizer_of(model_for(call, body)))));
}

void detokenize(const Call& call) {
  const Json body = call.body();
  const ServedModel served = model_for(call, body);
  const Tokenizer& tokenizer = tokenizer_of(served);
  std::vector<std::string_view> pieces;
  uint64_t cost = 0;
  for (const JsonField& token : JsonField(body, "")["tokens"].list()) {
    pieces.push_back(tokenizer.piece(static_cast<TokenId>(token.integer(0, tokenizer.size() - 1))));
    cost += ReplyCost().of_text(pieces.back());
  }
  call.memory.take(cost, "its text");
  std::string text;
  for (const std::string_view piece : pieces) text += piece;
  call.exchange.send(json_response({{"content", text}}));
}

// With the fields of both OpenAI's and Anthropic's lists.
Json model_entry(const ModelPool::Listed& model) {
  Json json = {{"id", model.name},
               {"object", "model"},
               {"created", 0},
               {"owned_by", "coppice"},
               {"type", "model"},
               {"display_name", model.name},
               {"created_at", "1970-01-01T00:00:00Z"},
               {"lifecycle", "active"}};
  if (model.context) json["max_model_len"] = json["max_input_tokens"] = *model.context;
  if (model.random_weights) json["random_weights"] = true;
  return json;
}

void list_models(const Call& call) {
  Json models = Json::array();
  for (const ModelPool::Listed& model : call.service.models.list()) models.push_back(model_entry(model));
  call.exchange.send(json_response({{"object", "list"}, {"data", std::move(models)}, {"has_more", false}}));
}

void show_model(const Call& call) {
  for (const ModelPool::Listed& model : call.service.models.list()) {
    if (model.name == call.rest) return call.exchange.send(json_response(model_entry(model)));
  }
  fail(ErrorKind::kNotFound, "the model \"{:.200}\" is not served here", call.rest);
}

void health(const Call& call) { call.exchange.send(json_response({{"status", "ok"}})); }

void metrics(const Call& call) {
  call.exchange.send(
      {200, "text/plain; version=0.0.4", call.service.metrics.text(call.service.models.loaded(), call.service.memory)});
}

}  // namespace

std::span<const Route> api_routes() {
  constexpr auto kReply = Route::Kind::kReply;
  static constexpr Route kRoutes[] = {
      {"POST", "/chat/completions", generate<read_chat_completion>, kReply},
      {"POST", "/completions", generate<read_completion>, kReply},
      {"POST", "/responses", generate<read_response>, kReply},
      {"POST", "/responses/input_tokens", count_response_tokens},
      {"POST", "/messages", generate<read_message>, kReply},
      {"POST", "/messages/count_tokens", count_message_tokens},
      {"POST", "/tokenize", tokenize},
      {"POST", "/detokenize", detokenize},
      {"GET", "/models", list_models},
      {"GET", "/models/*", show_model},
      {"GET", "/health", health},
      {"GET", "/metrics", metrics},
  };
  return kRoutes;
}

}  // namespace coppice::server
