#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/models.h"
#include "cli/numbers.h"
#include "cli/terminal.h"

namespace coppice::cli {
namespace {

Json description_json(const InstalledModel& model) {
  const ModelInfo& info = model.info;
  Json json = model_json(model);
  json["source"] = info.source;
  if (!info.revision.empty()) json["revision"] = info.revision;
  json["path"] = model.path.string();
  json["bytes"] = model.bytes;
  if (info.calibration_tokens > 0) json["calibration_tokens"] = info.calibration_tokens;
  json["family"] = info.family;
  json["layers"] = info.spec.layers.size();
  json["width"] = info.spec.width;
  json["vocabulary"] = info.spec.vocab;
  json["context"] = info.spec.context;
  json["chat_template"] = !info.chat_template.empty();
  json["stop_ids"] = info.stop_ids;
  json["sampling"] = sampling_to_json(with_defaults({}, info.sampling, info.conventions, false));
  const Json thinking = sampling_to_json(with_defaults({}, info.sampling, info.conventions, true));
  if (thinking != json["sampling"]) json["when_thinking"] = thinking;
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
    print(fmt::format("  {:<18} {}\n", name, value.is_string() ? value.get<std::string>() : value.dump()));
  }
}

}  // namespace coppice::cli
