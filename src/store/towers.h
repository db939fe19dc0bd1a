#pragma once

#include "store/store.h"

// A model's vision tower is a packed file of its own, which is fetched when it is first needed.
namespace coppice {

// Whether models of its kind have one. It reads no file.
bool may_have_tower(const ModelInfo& model);

// The tower that was installed for the model as that now is.
std::optional<std::filesystem::path> installed_tower(const InstalledModel& model);

// That one, unless `source` names another. Otherwise it installs one: from `source`, which is a checkpoint or an mmproj
// file, or else from where the model came. It waits while another process does so. Throws kUnsupported if there is
// none.
std::filesystem::path resolve_tower(const InstalledModel& model, const std::string& source,
                                    const ProgressCallback& on_progress);

}  // namespace coppice
