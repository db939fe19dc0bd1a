#include "store/hub/hub_cache.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>

#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"
#include "format/sha256.h"
#include "store/folder_source.h"

namespace coppice {
namespace {

constexpr size_t kMaxRefBytes = 1024;

std::filesystem::path hub_cache_folder() {
  const std::string usual = (hugging_face_home() / "hub").string();
  return environment_variable("HF_HUB_CACHE", environment_variable("HUGGINGFACE_HUB_CACHE", usual));
}

std::optional<std::string> read_if_readable(const std::filesystem::path& path, size_t limit) {
  std::error_code unreachable;
  if (!is_regular_file(path, unreachable)) return std::nullopt;
  try {
    return read_file(path, limit);
  } catch (const Error&) {
    return std::nullopt;
  }
}

// The hub names a large file by its SHA-256, and a small one as Git does.
bool has_blob_name(const std::string& bytes, const std::string& name) {
  if (name.size() == Sha256::kHexLength) {
    Sha256 hash;
    hash.update(std::as_bytes(std::span(bytes)));
    return hash.hex() == name;
  }
  const std::string object = fmt::format("blob {}", bytes.size()) + '\0' + bytes;
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(object.data()), object.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, "")) == name;
}

bool is_whole_copy(const std::filesystem::path& path, uint64_t size, const std::string& sha256,
                   const Heartbeat& heartbeat) {
  std::error_code unreachable;
  if (file_size(path, unreachable) != size) return false;
  const Heartbeat checking = [&](std::string_view) { heartbeat("checking the copy in Hugging Face's cache"); };
  Sha256 hash;
  try {
    open_local_file(path, {}, checking)->stream({{0, size}}, [&](auto bytes) { hash.update(bytes); });
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kCancelled) throw;
    return false;
  }
  return hash.hex() == sha256;
}

}  // namespace

std::filesystem::path hugging_face_home() {
  return environment_variable("HF_HOME", platform::cache_folder().string() + "/huggingface");
}

HubCache::HubCache(const std::string& repo)
    : folder_(hub_cache_folder() / ("models--" + std::string(repo).replace(repo.find('/'), 1, "--"))) {}

std::optional<std::filesystem::path> HubCache::snapshot(const std::string& revision) const {
  std::string commit = read_if_readable(folder_ / "refs" / revision, kMaxRefBytes).value_or(revision);
  commit.resize(commit.find_last_not_of(" \r\n") + 1);
  std::filesystem::path folder = folder_ / "snapshots" / commit;
  std::error_code unreachable;
  if (!is_hex_digest(commit, kCommitHexLength) || !is_directory(folder, unreachable)) return std::nullopt;
  return folder;
}

std::optional<std::string> HubCache::read(const std::string& commit, const std::string& file, size_t limit) const {
  if (commit.empty()) return std::nullopt;
  const std::filesystem::path path = folder_ / "snapshots" / commit / file;
  std::optional<std::string> bytes = read_if_readable(path, limit);
  if (bytes && !has_blob_name(*bytes, blob_name(path))) bytes.reset();
  return bytes;
}

std::optional<std::filesystem::path> HubCache::find(const std::string& commit, const std::string& file, uint64_t size,
                                                    const std::string& sha256, const Heartbeat& heartbeat) const {
  if (sha256.empty()) return std::nullopt;
  // The blob serves whichever commit brought it. Where links cannot be made, a snapshot holds the file itself.
  std::filesystem::path path = folder_ / "blobs" / sha256;
  if (std::error_code unreachable; !exists(path, unreachable)) path = folder_ / "snapshots" / commit / file;
  if (!is_whole_copy(path, size, sha256, heartbeat)) return std::nullopt;
  return path;
}

std::string HubCache::blob_name(const std::filesystem::path& file) {
  std::error_code not_a_link;
  return read_symlink(file, not_a_link).filename().string();
}

}  // namespace coppice
