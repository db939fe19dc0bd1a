#include "server/api_routes.h"

#include "base/error.h"
#include "model/tensors.h"
#include "server/generation.h"
#include "server/protocols/tokens.h"
#include "server/request_cost.h"
#include "text/tokenizer.h"

namespace coppice::server {
namespace {

int count_tokens(const Call& call, ProtocolReader read) {
  const auto [model, request] = prompt_to_render(call, read);
  return model->count_tokens(request);
}

void count_message_tokens(const Call& call) {
  call.exchange.send(json_response({{"input_tokens", count_tokens(call, read_message)}}));
}

void count_response_tokens(const Call& call) {
  call.exchange.send(
      json_response({{"object", "response.input_tokens"}, {"input_tokens", count_tokens(call, read_response)}}));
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

// With the fields of both OpenAI's and Anthropic's lists, and llama-server's `meta`.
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
  if (model.installed) {
    const ModelSpec& spec = model.installed->info.spec;
    json["kind"] = model.installed->info.kind();
    json["takes_pictures"] = takes_pictures(model.installed->info, model.settings.load.engine);
    json["meta"] = {{"n_vocab", spec.vocab}, {"n_ctx", model.context.value_or(0)}, {"n_ctx_train", spec.context},
                    {"n_embd", spec.width},  {"n_params", parameter_count(spec)},  {"size", model.installed->bytes}};
  }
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
      {"POST", "/chat/completions", generate_route<read_chat_completion>, kReply},
      {"POST", "/completions", generate_route<read_completion>, kReply},
      {"POST", "/responses", generate_route<read_response>, kReply},
      {"POST", "/responses/input_tokens", count_response_tokens},
      {"POST", "/messages", generate_route<read_message>, kReply},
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
