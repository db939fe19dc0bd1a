#pragma once

#include <variant>

#include "store/names.h"
#include "store/store.h"

namespace coppice {

bool is_installed(const std::filesystem::path& home, const std::string& name);
InstalledModel load_installed(const std::filesystem::path& home, const std::string& name);
InstalledModel load_model_at(const std::filesystem::path& path, const std::string& name);

// Whether the path `text` leads to the folder at `location`.
bool is_folder_at(const std::string& text, const std::string& location);

// As parse_source_name, but a near miss gets a suggestion.
SourceName parse_or_suggest(const Store& store, const std::string& text);

// The one of `models` that look_up would choose, except that `text` is never taken for a path.
std::optional<InstalledModel> match_installed(const std::vector<InstalledModel>& models, const std::string& text);

// What to pull for a model that is not installed.
struct MissingModel {
  std::string source;
  PullOptions options;
};

// What a user means by `model`: see Store::resolve. It writes nothing, and uses no network.
std::variant<InstalledModel, MissingModel> look_up(const Store& store, const std::string& model, PullOptions options);

}  // namespace coppice
