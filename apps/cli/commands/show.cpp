#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/models.h"
#include "cli/numbers.h"
#include "cli/terminal.h"

namespace coppice::cli {
namespace {

Json sampling_defaults_json(const SamplingOptions& sampling) {
  Json json = Json::object();
  const auto add = [&](const char* name, const auto& value) {
    // By way of text, so that 0.7F is not widened to 0.699999988.
    if (value) json[name] = parse_json(fmt::format("{}", *value), name);
  };
  add("temperature", sampling.temperature);
  add("top_k", sampling.top_k);
  add("top_p", sampling.top_p);
  add("min_p", sampling.min_p);
  add("repetition_penalty", sampling.repetition_penalty);
  add("presence_penalty", sampling.presence_penalty);
  add("frequency_penalty", sampling.frequency_penalty);
  return json;
}

Json description_json(const InstalledModel& model) {
  const ModelInfo& info = model.info;
  Json json = model_json(model);
  json["source"] = info.source;
  if (!info.revision.empty()) json["revision"] = info.revision;
  json["path"] = model.path.string();
  json["bytes"] = model.bytes;
  json["family"] = info.family;
  json["layers"] = info.spec.layers.size();
  json["width"] = info.spec.width;
  json["vocabulary"] = info.spec.vocab;
  json["context"] = info.spec.context;
  json["chat_template"] = !info.chat_template.empty();
  json["stop_ids"] = info.stop_ids;
  json["sampling"] = sampling_defaults_json(info.sampling);
  if (const std::optional<DrafterSource> drafter = default_drafter(info)) json["draft_model"] = drafter->source;
  return json;
}

}  // namespace

void show_command(const Options& options) {
  const InstalledModel model = Store().find(options.model);
  Json description = description_json(model);
  if (options.json) return print_json(description);

  print(model_label(model) + "\n");
  for (const char* in_label : {"model", "quant", "random_weights"}) description.erase(in_label);
  description["bytes"] = fmt::format("{} ({})", model.bytes, format_size(model.bytes));
  for (const auto& [key, value] : description.items()) {
    std::string name = key;
    std::replace(name.begin(), name.end(), '_', ' ');
    print(fmt::format("  {:<14} {}\n", name, value.is_string() ? value.get<std::string>() : value.dump()));
  }
}

}  // namespace coppice::cli
