#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "base/error.h"
#include "base/file.h"
#include "base/random_id.h"

namespace coppice {

// A folder that lasts for one test.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    const auto made = std::filesystem::temp_directory_path() / ("coppice-" + random_id(12));
    create_directory(made);
    path_ = canonical(made);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code in_use;  // On Windows, a file that is still open keeps its folder.
    std::filesystem::remove_all(path_, in_use);
  }

  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

inline std::string contents_of(const std::filesystem::path& path) { return read_file(path, size_t{1} << 30); }

inline void put_file(const std::filesystem::path& path, std::string_view bytes) {
  create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
}

inline void flip_bit(const std::filesystem::path& path, uint64_t offset) {
  const File file = File::open_to_write(path);
  std::byte value{};
  file.read_at(offset, std::span(&value, 1));
  value ^= std::byte{1};
  file.write_at(offset, std::span(&value, 1));
}

// Whether `action` throws an Error of this kind whose message holds `part`.
inline testing::AssertionResult is_refused(ErrorKind kind, std::string_view part, const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.kind() == kind && std::string_view(error.what()).find(part) != std::string_view::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "kind " << static_cast<int>(error.kind()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace coppice
