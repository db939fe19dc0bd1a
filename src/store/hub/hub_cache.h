#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "store/source.h"

namespace coppice {

// $HF_HOME, else "huggingface" in the XDG cache folder.
std::filesystem::path hugging_face_home();

// What Hugging Face's own tools have downloaded of one repo. It is only ever read.
class HubCache {
 public:
  explicit HubCache(const std::string& repo);

  // The folder of the commit that `revision` named when it was last downloaded. Its own name is that commit.
  std::optional<std::filesystem::path> snapshot(const std::string& revision) const;

  // Both give nothing for a file that is not there, cannot be read, or has been changed since its download.
  std::optional<std::string> read(const std::string& commit, const std::string& file, size_t limit) const;
  std::optional<std::filesystem::path> find(const std::string& commit, const std::string& file, uint64_t size,
                                            const std::string& sha256, const Heartbeat& heartbeat) const;

  // A snapshot's files are links to blobs that are named by their hashes. Empty for a file that is not a link.
  static std::string blob_name(const std::filesystem::path& file);

 private:
  std::filesystem::path folder_;
};

}  // namespace coppice
