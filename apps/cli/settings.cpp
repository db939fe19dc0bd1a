#include "cli/settings.h"

#include "base/error.h"
#include "cli/serve_options.h"
#include "store/lookup.h"

namespace coppice::cli {
namespace {

void apply_setting(const Setting& setting, Options& options) {
  const std::string name = setting.flag.substr(2);
  std::vector<OptionSpec> specs = server_options(options);
  if (!setting.model.empty() && std::ranges::count(specs, setting.flag, &OptionSpec::flag) > 0)
    fail(ErrorKind::kInvalidArgument, "{} is for the whole server, so it belongs above the first model", name);
  std::ranges::move(served_model_options(options), std::back_inserter(specs));
  for (OptionGroup& group : generation_options(options)) std::ranges::move(group.options, std::back_inserter(specs));
  const auto spec = std::ranges::find(specs, setting.flag, &OptionSpec::flag);
  if (spec == specs.end())
    fail(ErrorKind::kInvalidArgument, "there is no setting {:.100}; `coppice serve --help` lists the names", name);
  if (spec->clear) {
    spec->clear();
  } else if (setting.values.size() != 1) {
    fail(ErrorKind::kInvalidArgument, "{} takes one value, not a list", name);
  }
  for (const std::string& value : setting.values) spec->store(value);
}

void apply_settings_for(const std::string& model, Options& options) {
  for (const Setting& setting : options.settings) {
    if (setting.model == model) apply_setting(setting, options);
  }
}

}  // namespace

void check_setting(const Setting& setting) {
  Options scratch;
  apply_setting(setting, scratch);
}

Options with_settings(Options options) {
  apply_settings_for("", options);
  return options;
}

// A name such as a repo's fits each width of a model. The model's own name comes last, and so wins.
Options with_settings(Options options, const InstalledModel& model) {
  const bool window_was_typed = options.engine.context > 0;
  apply_settings_for("", options);
  for (const Setting& setting : options.settings) {
    if (!setting.model.empty() && setting.model != model.name && match_installed({model}, setting.model))
      apply_setting(setting, options);
  }
  apply_settings_for(model.name, options);
  if (!window_was_typed) cap_window(options.engine, model);
  return options;
}

Options with_cloud_settings(Options options, const std::string& model) {
  apply_settings_for(model, options);
  return options;
}

void cap_window(EngineOptions& engine, const InstalledModel& model) {
  const ModelSpec& spec = model.info.spec;
  engine.context = std::min(engine.context, std::max(spec.context, spec.long_rope.context));
}

}  // namespace coppice::cli
