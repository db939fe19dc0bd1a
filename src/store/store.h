#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "model/model_info.h"
#include "store/catalogue.h"
#include "store/progress.h"

namespace coppice {

struct PullOptions {
  std::optional<Encoding> quant;  // Unset: the source's ":q8" or ":f16" suffix, else q4.
  std::string name;               // Empty: the repo's or folder's name, with ":q8" or ":f16" for those widths.
  bool random_weights = false;    // Reads config.json alone.
  ProgressCallback on_progress;
  std::optional<uint64_t> memory{};  // A download that cannot run in this many bytes is refused. Unset: the machine's.
  // If set, the model is q4 and calibrated on this text. Its default name gains "-calibrated".
  std::optional<std::string> calibration_text{};
  std::string target{};  // If set, the source is a trained drafter for this installed model.
};

struct InstalledModel {
  std::string name;
  std::filesystem::path path;  // Open it with PackedFile.
  uint64_t bytes = 0;
  ModelInfo info;
};

// A file of the store that is not a usable model. Store::remove takes its name.
struct UnusableModel {
  std::string name;
  uint64_t bytes = 0;
  std::string reason;
};

struct StoreListing {  // Each part is sorted by name.
  std::vector<InstalledModel> models;
  std::vector<InstalledModel> drafters;  // Trained ones, which cannot run by themselves.
  std::vector<UnusableModel> damaged;
  std::vector<UnusableModel> unfinished;  // Pulls that are running or can be resumed.

  std::vector<InstalledModel> models_and_drafters() const;
};

// The installed models. Any number of threads and processes may use one folder at once.
// A source is a catalogue name, a folder, or a hub repo written "owner/repo", "owner/repo@revision" or as an address.
class Store {
 public:
  // $COPPICE_HOME, else "coppice" in the user's data folder.
  static std::filesystem::path default_home();

  // Creates nothing until the first pull.
  explicit Store(std::filesystem::path home = default_home());

  static Store of(const InstalledModel& model) { return Store(model.path.parent_path().parent_path()); }

  const std::filesystem::path& home() const { return home_; }

  // The disk space that new models can take.
  uint64_t free_bytes() const;

  // Installs the source as it is now. A model of that name is replaced only once the new one is complete, and is
  // kept if it is up to date and verifies. Throws kBusy while another pull has the name.
  InstalledModel pull(const std::string& source, const PullOptions& options = {}) const;

  // The model of that name, else one installed from that source (at options.quant, if set), else pulls it. Only
  // the last uses the network. It never replaces a model: a folder that has changed since it was imported is imported
  // again under an unused name. It waits while another process pulls the same model.
  InstalledModel resolve(const std::string& model, const PullOptions& options = {}) const;

  StoreListing list() const;
  // The trained drafter that was last installed for that model, if any.
  std::optional<InstalledModel> drafter_for(const ModelInfo& model) const;

  // These throw kNotFound for a name that is not installed.
  InstalledModel find(const std::string& name) const;
  // Reads the whole file; throws kCorrupt naming the damaged entry.
  InstalledModel verify(const std::string& name, const ProgressCallback& on_progress = {}) const;
  // Removes the model, its vision tower and any unfinished pull of either, and returns the bytes freed.
  uint64_t remove(const std::string& name) const;

 private:
  std::filesystem::path home_;
};

}  // namespace coppice
