#pragma once

#include "cli/options.h"
#include "store/store.h"

// How the lines of the settings file become options.
namespace coppice::cli {

// Throws kInvalidArgument for an unknown setting, one that is out of place, or a bad value.
void check_setting(const Setting& setting);

// These return the options with their `settings` applied: those for all models,
Options with_settings(Options options);
// and over them, those for this one. A window from the file is only a cap.
Options with_settings(Options options, const InstalledModel& model);
// A cloud model gets only its own, since a service may refuse what suits local ones.
Options with_cloud_settings(Options options, const std::string& model);

// Shortens the window to the longest that the model has.
void cap_window(EngineOptions& engine, const InstalledModel& model);

}  // namespace coppice::cli
