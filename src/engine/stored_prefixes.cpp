#include "engine/stored_prefixes.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/numbers.h"
#include "base/random_id.h"
#include "format/checksum.h"
#include "format/sha256.h"

namespace coppice {

extern const char* const kKernelSourcesHash;  // src/CMakeLists.txt makes it.

namespace {

using Pages = std::vector<StatePages::Page>;

std::filesystem::path passing_path(std::filesystem::path lasting) { return lasting.replace_extension(".state"); }

uint64_t file_bytes(const Pages& pages) {
  uint64_t bytes = sizeof(uint64_t);
  for (const StatePages::Page& page : pages) bytes += page.bytes;
  return bytes;
}

// It is not synced: what a power cut leaves fails its checksum.
void write_pages(const std::filesystem::path& path, const Pages& pages) {
  const std::filesystem::path draft = path.parent_path() / (random_id(12) + ".part");
  try {
    const File file = File::open_to_write(draft);
    uint64_t sum = checksum(path.filename().string());
    uint64_t offset = 0;
    for (const auto& [backend, memory, bytes] : pages) {
      const std::span<const std::byte> viewed = backend->view(memory, bytes);
      sum = checksum(viewed, sum);
      file.write_at(std::exchange(offset, offset + bytes), viewed);
    }
    file.write_at(offset, std::as_bytes(std::span(&sum, 1)));
    replace_file(draft, path);
  } catch (const Error&) {
    std::error_code ignored;
    std::filesystem::remove(draft, ignored);
    throw;
  }
}

// A file that is cut or damaged is removed, so that it will be written again.
bool read_pages(const std::filesystem::path& path, const Pages& pages) {
  try {
    const File file = File::open_to_read(path);
    uint64_t sum = checksum(path.filename().string());
    uint64_t offset = 0;
    std::vector<std::byte> read;
    for (const auto& [backend, memory, bytes] : pages) {
      read.resize(bytes);
      file.read_at(std::exchange(offset, offset + bytes), read);
      sum = checksum(read, sum);
      backend->write_bytes(read, memory);
    }
    uint64_t stored = 0;
    file.read_at(offset, std::as_writable_bytes(std::span(&stored, 1)));
    if (stored == sum) return true;
  } catch (const Error&) {
  }
  std::error_code ignored;
  std::filesystem::remove(path, ignored);
  return false;
}

// A page is useless without those before it, so they count as used later, and are removed last.
void mark_used(const std::vector<std::filesystem::path>& paths) {
  auto time = std::filesystem::file_time_type::clock::now();
  std::error_code gone;
  for (const std::filesystem::path& path : paths) last_write_time(path, time -= std::chrono::milliseconds(1), gone);
}

bool is_there(const std::filesystem::path& path) {
  std::error_code unreachable;
  return exists(path, unreachable);
}

}  // namespace

std::string state_identity(const PackedFile& file, const ModelSpec& spec, KvType kv_type) {
  return fmt::format("{} {:x} {:x} {}", kKernelSourcesHash, file.fingerprint(), checksum(json_text(spec_to_json(spec))),
                     static_cast<int>(kv_type));
}

StoredPrefixes::StoredPrefixes(const Model& model, std::string identity, PrefixFolders folders, uint64_t most_bytes)
    : model_(model),
      identity_(std::move(identity)),
      folders_(std::move(folders)),
      most_bytes_(most_bytes),
      has_passing_state_(!model.spec().can_rewind()) {}

StoredPrefixes::Paths StoredPrefixes::paths_for(const std::string& folder, std::span<const TokenId> text,
                                                std::span<const PictureRows> pictures) const {
  Paths paths;
  for (std::string hashed = identity_; text.size() >= kPageSlots; text = text.subspan(kPageSlots)) {
    hashed.append(reinterpret_cast<const char*>(text.data()), kPageSlots * sizeof(TokenId));
    const int end = static_cast<int>(paths.size() + 1) * kPageSlots;
    for (; !pictures.empty() && pictures.front().first < end; pictures = pictures.subspan(1))
      hashed += fmt::format("{} {};", pictures.front().first, pictures.front().identity);
    hashed = sha256_hex(hashed);
    paths.push_back(folders_.path_of(folder) / (hashed + ".kv"));
  }
  return paths;
}

size_t StoredPrefixes::stored_pages(const Paths& paths) const {
  size_t count = std::ranges::find_if_not(paths, is_there) - paths.begin();
  while (has_passing_state_ && count > 0 && !is_there(passing_path(paths[count - 1]))) --count;
  return count;
}

std::optional<Sequence> StoredPrefixes::load(const std::string& folder, std::span<const TokenId> text, int least,
                                             std::span<const PictureRows> pictures) const {
  Paths paths = paths_for(folder, text, pictures);
  while (true) {
    paths.resize(stored_pages(paths));
    const int length = static_cast<int>(paths.size()) * kPageSlots;
    if (length <= least) return std::nullopt;
    Sequence state = model_.new_sequence();
    const StatePages pages = state.pages_at(length);
    size_t whole = 0;
    while (whole < paths.size() && read_pages(paths[whole], pages.lasting[whole])) ++whole;
    if (whole == paths.size() && (!has_passing_state_ || read_pages(passing_path(paths.back()), pages.passing))) {
      if (has_passing_state_) paths.push_back(passing_path(paths.back()));
      mark_used(paths);
      return state;
    }
    paths.resize(std::min(whole, paths.size() - 1));
  }
}

void StoredPrefixes::store(const std::string& folder, std::span<const TokenId> text, Sequence state,
                           std::span<const PictureRows> pictures) const {
  const int length = std::min(state.length(), static_cast<int>(text.size())) / kPageSlots * kPageSlots;
  if (length < kFewestTokens || !state.can_truncate(length) || !is_there(folders_.path_of(folder))) return;
  Paths paths = paths_for(folder, text.first(length), pictures);
  // Passing state is large, so a few more tokens do not earn another copy.
  const int stored = static_cast<int>(stored_pages(paths)) * kPageSlots;
  if (length < stored + (has_passing_state_ ? kFewestTokens : kPageSlots)) return;

  state.truncate(length);
  StatePages pages = state.pages_at(length);
  if (has_passing_state_) {
    paths.push_back(passing_path(paths.back()));
    pages.lasting.push_back(std::move(pages.passing));
  }
  std::vector<size_t> missing;
  uint64_t wanted = 0;
  for (size_t index = 0; index < paths.size(); ++index) {
    if (is_there(paths[index])) continue;
    missing.push_back(index);
    wanted += file_bytes(pages.lasting[index]);
  }
  uint64_t room = folders_.make_room(wanted, most_bytes_, paths);
  const bool lacks_room = room < wanted;
  if (lacks_room && has_passing_state_) room = 0;
  for (const size_t index : missing) {
    if (room < file_bytes(pages.lasting[index])) break;
    room -= file_bytes(pages.lasting[index]);
    write_pages(paths[index], pages.lasting[index]);
  }
  mark_used(paths);
  if (lacks_room) {
    fail(ErrorKind::kIo, "it needs {} more, which the disk or the limit of {} lacks", format_size(wanted),
         format_size(most_bytes_));
  }
}

}  // namespace coppice
