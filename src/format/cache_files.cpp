#include "format/cache_files.h"

#include "base/error.h"
#include "base/file.h"
#include "base/platform.h"
#include "base/random_id.h"
#include "format/checksum.h"

namespace coppice {
namespace {

constexpr size_t kMostCachedBytes = 256 << 20;
constexpr size_t kChecksumDigits = 16;

// A file ends with this.
std::string checksum_of(std::string_view contents) {
  return fmt::format("{:0{}x}", checksum(contents), kChecksumDigits);
}

}  // namespace

std::string read_cached(const std::string& name) {
  if (platform::cache_folder().empty()) return {};
  try {
    const std::string whole = read_file(platform::cache_folder() / "coppice" / name, kMostCachedBytes);
    std::string contents = whole.substr(0, whole.size() - std::min(whole.size(), kChecksumDigits));
    return whole.ends_with(checksum_of(contents)) ? contents : "";
  } catch (const Error&) {
    return {};
  }
}

void write_cached(const std::string& name, std::string_view contents) {
  if (platform::cache_folder().empty()) return;
  const std::filesystem::path folder = platform::cache_folder() / "coppice";
  const std::filesystem::path draft = folder / (random_id(12) + ".part");
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  try {
    const std::string whole = std::string(contents) + checksum_of(contents);
    File::open_to_write(draft).write_at(0, std::as_bytes(std::span(whole)));
    replace_file(draft, folder / name);
  } catch (const Error&) {
    std::filesystem::remove(draft, ignored);
  }
}

}  // namespace coppice
