#pragma once

#include <filesystem>
#include <string>

#include "base/file.h"

namespace coppice {

// Where the store keeps one name's files.
struct ModelPaths {
  static constexpr const char* kFolder = "models";
  static constexpr const char* kTowerFolder = "towers";  // Has a model's vision tower, under the model's name.
  static constexpr const char* kModelExtension = ".coppice";
  static constexpr const char* kPartialExtension = ".partial";

  ModelPaths(const std::filesystem::path& home, const std::string& model_name, const char* folder = kFolder);

  std::string name;
  std::filesystem::path model;
  std::filesystem::path partial;
  std::filesystem::path journal;
};

// The sole right to write a name's next version. The partial file is the lock, so a killed process leaves none.
class Staging {
 public:
  // Throws kBusy if another holds the name.
  explicit Staging(ModelPaths paths);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  // Removes the files unless there is something to resume.
  ~Staging();

  const ModelPaths& paths() const { return paths_; }
  const File& file() const { return file_; }

  // Whether it holds work that another pull could continue.
  bool can_resume() const;
  // Throws kIo, giving the space still needed and the space free, unless the file can grow to `final_size`.
  void require_space(uint64_t final_size) const;
  // Forgets what has been written.
  void clear() const;
  // Makes the file the installed model, in one step. If that fails, the next pull has only this left to do.
  void publish() const;

 private:
  ModelPaths paths_;
  File file_;
};

}  // namespace coppice
