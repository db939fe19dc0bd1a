#include "server/generation.h"

#include "base/error.h"
#include "base/system.h"
#include "server/reply_room.h"
#include "server/request_cost.h"

namespace coppice::server {
namespace {

constexpr double kPingSeconds = 2;

// Passes a reply to its protocol, and sends the events that come of it.
class Relay {
 public:
  Relay(Protocol& protocol, Exchange& exchange, ReplyRoom& room)
      : protocol_(protocol), exchange_(exchange), room_(room) {}

  ReplyControls controls() {
    ReplyControls controls;
    controls.cancelled = [this] { return exchange_.is_over() || protocol_.has_enough; };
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
    if (protocol_.streams && silence_.seconds() >= kPingSeconds) protocol_.keep_alive(), flush();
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
      ChatTurn turn = served.model->answer(request, relay.controls());
      if (protocol.has_enough.exchange(false)) turn.reply.finish_reason = FinishReason::kLength;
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

void fetch_tower(const Call& call, const ServedModel& served, const ChatRequest& request) {
  bool is_logged = false;
  served.model->fetch_tower(request, [&](const StoreProgress& progress) {
    if (!std::exchange(is_logged, true)) call.service.log(fmt::format("Pulling {}", progress.name));
    return !call.exchange.is_over();
  });
}

}  // namespace

ServedModel model_for(const Call& call, const Json& body) {
  const JsonField name = JsonField(body, "")["model"];
  return call.service.models.acquire(name.given() ? name.string() : "", [&] { return call.exchange.is_over(); });
}

void generate(const Call& call, const Json& body, ProtocolReader read) {
  call.memory.take(batch_cost(body), "its batch of prompts");
  const std::unique_ptr<Protocol> protocol = read(body, call.service.log);
  const ServedModel served = model_for(call, body);
  protocol->model = served.name;
  if (const Engine* engine = served.model->engine()) {
    protocol->tokenizer = &engine->tokenizer();
    protocol->context = engine->context();
    if (const auto gap = std::exchange(protocol->gap, {}))
      set_infill_prompt(protocol->requests.front(), *gap, engine->tokenizer());
  }
  for (ChatRequest& request : protocol->requests) served.fill_defaults(request);
  if (protocol->keep_alive_seconds) call.service.models.keep_alive(served.name, *protocol->keep_alive_seconds);
  ReplyRoom room(call.memory, *protocol, served.model->engine());
  call.exchange.drop_body();
  fetch_tower(call, served, protocol->requests.front());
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

PromptToRender prompt_to_render(const Call& call, ProtocolReader read) {
  const Json body = call.body();
  ChatRequest request = std::move(read(body, call.service.log)->requests.front());
  ServedModel served = model_for(call, body);
  served.fill_defaults(request);
  take_prompt_room(call.memory, {&request, 1});
  fetch_tower(call, served, request);
  return {std::move(served.model), std::move(request)};
}

}  // namespace coppice::server
