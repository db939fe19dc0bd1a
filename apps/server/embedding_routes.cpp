#include "server/embedding_routes.h"

#include <fmt/ranges.h>

#include <numeric>

#include "api/embedding.h"
#include "base/base64.h"
#include "base/error.h"
#include "base/system.h"
#include "server/generation.h"
#include "server/ollama/ollama_reply.h"
#include "server/request_cost.h"

namespace coppice::server {
namespace {

constexpr uint64_t kEmbeddingCopies = 2;  // Of the body's JSON: itself, and its fields' paths.

struct Embedded {
  std::string model;
  std::vector<std::vector<float>> results;
  int64_t tokens = 0;
  double seconds = 0;

  Json usage() const { return {{"prompt_tokens", tokens}, {"total_tokens", tokens}}; }
};

// `lead` is what goes before each of the texts.
Embedded run_batch(const Call& call, const JsonField& body, const JsonField& texts, const Json& lead,
                   FunctionRef<EmbeddingBatch(const Engine&)> make) {
  const ServedModel served = model_for(call, body.json());
  Engine* engine = served.model->engine();
  if (engine == nullptr) fail(ErrorKind::kUnsupported, "a cloud model cannot embed or rerank here");
  const ModelInfo& info = engine->info();
  call.memory.take(
      embedding_cost(texts.json(), lead, engine->context(), info.kind() == "embedder" ? info.spec.width : 1),
      "its texts and their results");
  const Stopwatch watch;
  const EmbeddingBatch batch = make(*engine);
  call.exchange.drop_body();
  Embedded embedded{served.name, batch.run(*engine, [&] { return call.exchange.is_over(); }), batch.tokens(),
                    watch.seconds()};
  call.service.log(fmt::format("{}: {} texts of {} tokens in {:.2f} s", served.name, batch.size(), embedded.tokens,
                               embedded.seconds));
  return embedded;
}

Embedded embed(const Call& call, const JsonField& body, const JsonField& input, const JsonField& options) {
  return run_batch(call, body, input, options["prompt"].json(),
                   [&](const Engine& engine) { return EmbeddingBatch::to_embed(engine, input, options); });
}

Json numbers_json(const std::vector<float>& values) { return raw_json(fmt::format("[{}]", fmt::join(values, ","))); }

void openai_embeddings(const Call& call) {
  const Json json = call.body(kEmbeddingCopies);
  const JsonField body(json, "");
  const JsonField format = body["encoding_format"];
  if (format.given() && format.json() != "float" && format.json() != "base64") format.expected("float or base64");
  const Embedded embedded = embed(call, body, body["input"], body);
  Json reply = {{"object", "list"}, {"model", embedded.model}, {"usage", embedded.usage()}, {"data", Json::array()}};
  for (size_t index = 0; const std::vector<float>& values : embedded.results) {
    Json& entry = reply["data"].emplace_back(Json{{"object", "embedding"}, {"index", index++}});
    entry["embedding"] =
        format.json() == "base64"
            ? Json(encode_base64({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)}))
            : numbers_json(values);
  }
  call.exchange.send(json_response(reply));
}

void keep_alive_as_asked(const Call& call, std::optional<double> seconds, const Embedded& embedded) {
  if (seconds) call.service.models.keep_alive(embedded.model, *seconds);
}

// A request without input only loads the model.
void ollama_embed(const Call& call) {
  const Json json = call.body(kEmbeddingCopies);
  const JsonField body(json, "");
  const std::optional<double> seconds = read_keep_alive(body);
  const Json none = Json::array();
  const Embedded embedded = embed(call, body, body["input"].given() ? body["input"] : JsonField(none, "input"), body);
  keep_alive_as_asked(call, seconds, embedded);
  Json reply = {{"model", embedded.model},
                {"total_duration", std::llround(embedded.seconds * 1e9)},
                {"prompt_eval_count", embedded.tokens},
                {"embeddings", none}};
  for (const std::vector<float>& values : embedded.results) reply["embeddings"].push_back(numbers_json(values));
  call.exchange.send(json_response(reply));
}

// Ollama's older route, in which `prompt` is the one text.
void ollama_embeddings(const Call& call) {
  const Json json = call.body(kEmbeddingCopies);
  const JsonField body(json, "");
  const std::optional<double> seconds = read_keep_alive(body);
  body["prompt"].string();
  const Json options = {{"truncate", body["truncate"].json()}};
  const Embedded embedded = embed(call, body, body["prompt"], {options, ""});
  keep_alive_as_asked(call, seconds, embedded);
  call.exchange.send(json_response({{"embedding", numbers_json(embedded.results.front())}}));
}

void rerank(const Call& call) {
  const Json json = call.body(kEmbeddingCopies + 2);  // The documents may be sent back.
  const JsonField body(json, "");
  const JsonField documents = body["documents"];
  const size_t most = body["top_n"].given() ? body["top_n"].limit(1) : kMaxEmbeddedTexts;
  const bool returns_documents = body["return_documents"].boolean_or(false);
  const Embedded embedded = run_batch(
      call, body, documents, Json::array({body["query"].json(), body["instruction"].json()}),
      [&](const Engine& engine) { return EmbeddingBatch::to_rerank(engine, body["query"], documents, body); });
  std::vector<size_t> order(embedded.results.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return embedded.results[index].front(); });
  Json reply = {{"object", "list"}, {"model", embedded.model}, {"usage", embedded.usage()}, {"results", Json::array()}};
  for (const size_t index : std::span(order).first(std::min(most, order.size()))) {
    Json& result = reply["results"].emplace_back(
        Json{{"index", index}, {"relevance_score", json_number(embedded.results[index].front())}});
    const Json& document = documents.json()[index];
    if (returns_documents) result["document"] = document.is_object() ? document : Json{{"text", document}};
  }
  call.exchange.send(json_response(reply));
}

}  // namespace

std::span<const Route> embedding_routes() {
  constexpr auto kReply = Route::Kind::kReply;
  static constexpr Route kRoutes[] = {
      {"POST", "/embeddings", openai_embeddings, kReply},
      {"POST", "/api/embed", ollama_embed, kReply},
      {"POST", "/api/embeddings", ollama_embeddings, kReply},
      {"POST", "/rerank", rerank, kReply},
      {"POST", "/reranking", rerank, kReply},
      {"POST", "/v2/rerank", rerank, kReply},
  };
  return kRoutes;
}

}  // namespace coppice::server
