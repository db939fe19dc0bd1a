#include "server/ollama/ollama_routes.h"

#include "engine/sampling_in_force.h"
#include "format/sha256.h"
#include "model/tensors.h"
#include "server/build_name.h"
#include "server/generation.h"
#include "server/ollama/ollama_reply.h"
#include "server/ollama/ollama_time.h"

namespace coppice::server {
namespace {

// Clients compare this with the release of Ollama that brought a feature.
constexpr const char* kOllamaVersion = "0.13.4";

// A request with nothing to answer loads its model, or with a keep_alive of 0 unloads it.
void load_or_unload(const Call& call, const JsonField& body, Json nothing) {
  ModelPool& models = call.service.models;
  const std::optional<double> seconds = read_keep_alive(body);
  const bool unloads = seconds == 0;
  const std::string name =
      unloads ? models.describe(body["model"].string_or_empty()).name : model_for(call, body.json()).name;
  if (seconds) models.keep_alive(name, *seconds);
  nothing.update(
      {{"model", name}, {"created_at", ollama_time()}, {"done", true}, {"done_reason", unloads ? "unload" : "load"}});
  call.exchange.send(json_response(nothing));
}

void ollama_chat(const Call& call) {
  const Json body = call.body();
  const JsonField field(body, "");
  call.exchange.stream_type = kJsonLinesType;
  if (!field["messages"].json().empty()) return generate(call, body, read_ollama_chat);
  load_or_unload(call, field, {{"message", {{"role", "assistant"}, {"content", ""}}}});
}

void ollama_generate(const Call& call) {
  const Json body = call.body();
  const JsonField field(body, "");
  call.exchange.stream_type = kJsonLinesType;
  if (!field["prompt"].string_or_empty().empty() || !field["suffix"].string_or_empty().empty() ||
      !field["images"].json().empty())
    return generate(call, body, read_ollama_generate);
  load_or_unload(call, field, {{"response", ""}});
}

std::string modified_time(const ModelPool::Listed& model) {
  if (!model.installed) return ollama_time(0);
  std::error_code missing;
  const auto written = last_write_time(model.installed->path, missing);
  if (missing) return ollama_time(0);
  const auto since_1970 = std::chrono::file_clock::to_sys(written).time_since_epoch();
  return ollama_time(std::chrono::duration_cast<std::chrono::seconds>(since_1970).count());
}

Json model_details(const ModelPool::Listed& model) {
  if (!model.installed) return Json::object();
  const ModelInfo& info = model.installed->info;
  const auto count = static_cast<double>(parameter_count(info.spec));
  return {{"parent_model", ""},
          {"format", "coppice"},
          {"family", info.family},
          {"families", Json::array({info.family})},
          {"parameter_size", count < 1e9 ? fmt::format("{:.2f}M", count / 1e6) : fmt::format("{:.1f}B", count / 1e9)},
          {"quantization_level", to_string(info.quant)}};
}

// The digest only tells installs apart. It is no checksum of the weights.
Json tag_of(const ModelPool::Listed& model) {
  const std::string modified = modified_time(model);
  return {{"name", model.name},
          {"model", model.name},
          {"modified_at", modified},
          {"size", model.installed ? model.installed->bytes : 0},
          {"digest", sha256_hex(model.name + modified)},
          {"details", model_details(model)}};
}

void list_tags(const Call& call) {
  Json models = Json::array();
  for (const ModelPool::Listed& model : call.service.models.list()) models.push_back(tag_of(model));
  call.exchange.send(json_response({{"models", std::move(models)}}));
}

// The last four fields are our own, for `coppice ps`.
void list_running(const Call& call) {
  constexpr double kCentury = 100 * 365 * 86400.0;  // Ollama's clients read a distant time as never.
  Json models = Json::array();
  for (const ModelPool::Listed& model : call.service.models.list_loaded()) {
    if (!model.residence) continue;
    const auto& [device, bytes, gpu_bytes, load, seconds] = *model.residence;
    Json& entry = models.emplace_back(tag_of(model));
    entry.erase("modified_at");
    entry.update(
        {{"size", bytes},
         {"size_vram", gpu_bytes},
         {"context_length", model.context.value_or(0)},
         {"expires_at", ollama_time(std::time(nullptr) + static_cast<std::time_t>(std::min(seconds, kCentury)))},
         {"device", device},
         {"running", load.running},
         {"waiting", load.waiting},
         {"seconds_left", seconds == kForever ? Json() : Json(std::llround(seconds))}});
  }
  call.exchange.send(json_response({{"models", std::move(models)}}));
}

// As the lines of a Modelfile give them.
std::string default_parameters(const ModelPool::Listed& model, const ModelInfo& info) {
  ChatRequest defaults;
  model.settings.fill_defaults(defaults);
  const Sampling sampling = sampling_in_force(defaults.sampling, info, false);
  return fmt::format("num_ctx {}\ntemperature {}\ntop_k {}\ntop_p {}\nmin_p {}\nrepeat_penalty {}",
                     model.context.value_or(0), sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p,
                     sampling.repetition_penalty);
}

void show_ollama_model(const Call& call) {
  const Json body = call.body();
  const JsonField field(body, "");
  const std::string name = field["model"].string_or_empty();
  const ModelPool::Listed model = call.service.models.describe(name.empty() ? field["name"].string_or_empty() : name);
  Json json = {{"modified_at", modified_time(model)},
               {"details", model_details(model)},
               {"model_info", Json::object()},
               {"capabilities", Json::array({"completion"})}};
  if (model.can_chat) json["capabilities"].push_back("tools");
  if (model.installed) {
    const ModelInfo& info = model.installed->info;
    if (template_has_thoughts(info)) json["capabilities"].push_back("thinking");
    if (takes_pictures(info, model.settings.load.engine)) json["capabilities"].push_back("vision");
    if (info.embedder) json["capabilities"] = Json::array({info.embedder->reranks() ? "rerank" : "embedding"});
    json["template"] = info.chat_template;
    json["parameters"] = default_parameters(model, info);
    // Clients size their prompts by the context length, so it is the window in force.
    json["model_info"] = {{"general.architecture", info.family},
                          {"general.basename", model.name},
                          {"general.parameter_count", parameter_count(info.spec)},
                          {info.family + ".context_length", model.context.value_or(info.spec.context)},
                          {info.family + ".embedding_length", info.spec.width},
                          {info.family + ".block_count", info.spec.layers.size()}};
  }
  call.exchange.send(json_response(json));
}

void show_version(const Call& call) {
  call.exchange.send(json_response({{"version", kOllamaVersion}, {"server", kBuildName}}));
}

}  // namespace

std::span<const Route> ollama_routes() {
  constexpr auto kReply = Route::Kind::kReply;
  static constexpr Route kRoutes[] = {
      {"POST", "/api/chat", ollama_chat, kReply}, {"POST", "/api/generate", ollama_generate, kReply},
      {"POST", "/api/show", show_ollama_model},   {"GET", "/api/tags", list_tags},
      {"GET", "/api/ps", list_running},           {"GET", "/api/version", show_version},
  };
  return kRoutes;
}

}  // namespace coppice::server
