#include "server/api_routes.h"

#include "base/error.h"
#include "base/system.h"
#include "text/tokenizer.h"

namespace coppice::server {
namespace {

constexpr double kKeepAliveSeconds = 2;

ServedModel model_for(Service& service, const Exchange& exchange, const Json& body) {
  const JsonField name = JsonField(body, "")["model"];
  return service.models.acquire(name.given() ? name.string() : "", [&] { return exchange.is_over(); });
}

// Passes a reply to its protocol, and sends the events that come of it.
class Relay {
 public:
  Relay(Protocol& protocol, Exchange& exchange) : protocol_(protocol), exchange_(exchange) {}

  ReplyControls controls() {
    ReplyControls controls;
    controls.cancelled = [this] { return exchange_.is_over(); };
    controls.on_accepted = [this](int tokens) { protocol_.start(tokens), flush(); };
    controls.on_token = [this](const ReplyToken& token) { protocol_.token(token), keep_alive(); };
    controls.on_thought = [this](std::string_view text) { protocol_.thought(text), flush(); };
    controls.on_text = [this](std::string_view text) { protocol_.text(text), flush(); };
    controls.on_call = [this](const CallPiece& piece) { protocol_.call(piece), flush(); };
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
  Stopwatch silence_;
};

void answer_choices(Service& service, const ServedModel& served, Protocol& protocol, Relay& relay) {
  for (size_t index = 0; index < protocol.requests.size(); ++index) {
    ChatRequest& request = protocol.requests[index];
    service.fill_defaults(request);
    for (int choice = 0; choice < request.choices; ++choice) {
      const ChatTurn turn = served.model->answer(request, relay.controls());
      const Reply& reply = turn.reply;
      service.metrics.count_turn(served.name, turn);
      service.log(fmt::format("{}: prompt of {} ({} cached) in {:.2f} s, {} tokens in {:.2f} s{}", served.name,
                              turn.prompt_tokens, reply.cached_tokens, reply.prefill_seconds, turn.reply_tokens,
                              reply.decode_seconds,
                              reply.finish_reason == FinishReason::kCancelled ? ", cancelled" : ""));
      if (reply.finish_reason == FinishReason::kCancelled) fail(ErrorKind::kCancelled, "the server is stopping");
      protocol.end_choice(turn);
      if (request.seed) *request.seed += 1;
    }
  }
}

template <auto read>
void generate(Service& service, Exchange& exchange, const std::string& /*rest*/) {
  const Json body = read_body(exchange);
  const std::unique_ptr<Protocol> protocol = read(body, service.log);
  const ServedModel served = model_for(service, exchange, body);
  protocol->model = served.name;
  if (const Engine* engine = served.model->engine()) protocol->tokenizer = &engine->tokenizer();
  Relay relay(*protocol, exchange);
  try {
    answer_choices(service, served, *protocol, relay);
  } catch (const std::exception&) {
    if (exchange.status != 0) protocol->report(Failure::current()), relay.flush();
    throw;
  }
  const Json whole = protocol->finish();
  protocol->streams ? relay.flush() : exchange.send(json_response(whole));
}

template <auto read>
void count_tokens(Service& service, Exchange& exchange, const std::string& /*rest*/) {
  const Json body = read_body(exchange);
  ChatRequest request = read(body, service.log)->requests.front();
  service.fill_defaults(request);
  exchange.send(json_response({{"input_tokens", model_for(service, exchange, body).model->count_tokens(request)}}));
}

const Tokenizer& tokenizer_of(const ServedModel& served) {
  if (served.model->engine() == nullptr) fail(ErrorKind::kUnsupported, "a cloud model has no tokenizer here");
  return served.model->engine()->tokenizer();
}

void tokenize(Service& service, Exchange& exchange, const std::string& /*rest*/) {
  const Json body = read_body(exchange);
  const JsonField field(body, "");
  const auto tokens = tokenizer_of(model_for(service, exchange, body))
                          .encode(field["content"].string(), field["add_special"].json() == true);
  exchange.send(json_response({{"tokens", tokens}}));
}

void detokenize(Service& service, Exchange& exchange, const std::string& /*rest*/) {
  const Json body = read_body(exchange);
  const ServedModel served = model_for(service, exchange, body);
  const Tokenizer& tokenizer = tokenizer_of(served);
  std::string text;
  for (const JsonField& token : JsonField(body, "")["tokens"].list()) {
    text += tokenizer.piece(static_cast<TokenId>(token.integer(0, tokenizer.size() - 1)));
  }
  exchange.send(json_response({{"content", text}}));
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
  if (model.context) json["max_model_len"] = *model.context;
  if (model.random_weights) json["random_weights"] = true;
  return json;
}

void list_models(Service& service, Exchange& exchange, const std::string& /*rest*/) {
  Json models = Json::array();
  for (const ModelPool::Listed& model : service.models.list()) models.push_back(model_entry(model));
  exchange.send(json_response({{"object", "list"}, {"data", std::move(models)}, {"has_more", false}}));
}

void show_model(Service& service, Exchange& exchange, const std::string& name) {
  for (const ModelPool::Listed& model : service.models.list()) {
    if (model.name == name) return exchange.send(json_response(model_entry(model)));
  }
  fail(ErrorKind::kNotFound, "the model \"{:.200}\" is not served here", name);
}

void health(Service& /*service*/, Exchange& exchange, const std::string& /*rest*/) {
  exchange.send(json_response({{"status", "ok"}}));
}

void metrics(Service& service, Exchange& exchange, const std::string& /*rest*/) {
  exchange.send({200, "text/plain; version=0.0.4", service.metrics.text(service.models.loaded())});
}

}  // namespace

std::span<const Route> api_routes() {
  static constexpr Route kRoutes[] = {
      {"POST", "/chat/completions", generate<read_chat_completion>},
      {"POST", "/completions", generate<read_completion>},
      {"POST", "/responses", generate<read_response>},
      {"POST", "/messages", generate<read_message>},
      {"POST", "/messages/count_tokens", count_tokens<read_message>},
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
