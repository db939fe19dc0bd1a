#include "server/llama/llama_routes.h"

#include "base/error.h"
#include "engine/sampling_in_force.h"
#include "server/build_name.h"
#include "server/generation.h"
#include "server/llama/generation_settings.h"
#include "server/llama/llama_completion.h"

namespace coppice::server {
namespace {

ModelPool::Listed model_in_query(const Call& call) {
  ModelPool::Listed model = call.service.models.describe(query_value(call.exchange.head, "model").value_or(""));
  if (!model.installed) fail(ErrorKind::kUnsupported, "a cloud model has no properties or slots here");
  return model;
}

void apply_template(const Call& call) {
  const auto [model, request] = prompt_to_render(call, read_chat_completion);
  call.exchange.send(json_response({{"prompt", model->prompt_text(request)}}));
}

// A conversation is translated to whatever form its template takes, so any template can do all this.
Json template_abilities(bool has_template) {
  Json abilities = Json::object();
  for (const char* name : {"supports_object_arguments", "supports_parallel_tool_calls", "supports_string_content",
                           "supports_system_role", "supports_tool_calls", "supports_tools", "supports_typed_content"}) {
    abilities[name] = has_template;
  }
  return abilities;
}

void show_properties(const Call& call) {
  const ModelPool::Listed model = model_in_query(call);
  const ModelInfo& info = model.installed.value().info;
  const auto token = [&](const char* name) {
    return info.special_tokens.contains(name) ? info.special_tokens.at(name) : "";
  };
  ChatRequest defaults;
  model.settings.fill_defaults(defaults);
  Json params = sampler_settings(sampling_in_force(defaults.sampling, info, false));
  params.update(reply_settings(defaults));
  call.exchange.send(json_response({
      {"default_generation_settings", {{"params", std::move(params)}, {"n_ctx", model.context.value_or(0)}}},
      {"total_slots", model.settings.load.engine.parallel},
      {"model_alias", model.name},
      {"model_path", model.installed.value().name},
      {"modalities", {{"vision", takes_pictures(info, model.settings.load.engine)}, {"audio", false}}},
      {"endpoint_slots", true},
      {"endpoint_props", false},
      {"endpoint_metrics", true},
      {"chat_template", info.chat_template},
      {"chat_template_caps", template_abilities(model.can_chat)},
      {"bos_token", token("bos_token")},
      {"eos_token", token("eos_token")},
      {"build_info", kBuildName},
      {"is_sleeping", !model.residence},
  }));
}

// No request is tied to a slot here, so the first few stand for those that are running.
void list_slots(const Call& call) {
  const ModelPool::Listed model = model_in_query(call);
  const LoadOptions& options = model.settings.load;
  const int running = model.residence ? model.residence->load.running : 0;
  if (running >= options.engine.parallel && query_value(call.exchange.head, "fail_on_no_slot"))
    throw HttpError(503, "no slot is free");
  Json slots = Json::array();
  for (int id = 0; id < options.engine.parallel; ++id) {
    slots.push_back({{"id", id},
                     {"n_ctx", model.context.value_or(0)},
                     {"speculative", options.draft != "off"},
                     {"is_processing", id < running}});
  }
  call.exchange.send(json_response(slots));
}

void list_adapters(const Call& call) { call.exchange.send(json_response(Json::array())); }

}  // namespace

std::span<const Route> llama_routes() {
  constexpr auto kReply = Route::Kind::kReply;
  static constexpr Route kRoutes[] = {
      {"POST", "/completion", generate_route<read_llama_completion>, kReply},
      {"POST", "/infill", generate_route<read_llama_infill>, kReply},
      {"POST", "/apply-template", apply_template},
      {"GET", "/props", show_properties},
      {"GET", "/slots", list_slots},
      {"GET", "/lora-adapters", list_adapters},
  };
  return kRoutes;
}

}  // namespace coppice::server
