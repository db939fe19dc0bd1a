#include "server/app/uploads.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/file.h"
#include "server/http/exchange.h"
#include "store/names.h"

namespace coppice::server {
namespace {

constexpr size_t kMaxUploadNameBytes = 400;
constexpr std::chrono::hours kUploadLifetime(24);

}  // namespace

std::filesystem::path Uploads::path_of(const std::string& name) const {
  const auto is_plain = [](unsigned char symbol) {
    return (symbol < 0x80 && std::isalnum(symbol) != 0) ||
           std::string_view("-_.+ /").find(static_cast<char>(symbol)) != std::string_view::npos;
  };
  // Windows ignores the dots and spaces that end a part.
  const std::string framed = name + '/';
  if (name.size() > kMaxUploadNameBytes || !is_inner_path(name) || !std::ranges::all_of(name, is_plain) ||
      std::ranges::count(name, '/') > 2 || framed.find("./") != std::string::npos ||
      framed.find(" /") != std::string::npos) {
    fail(ErrorKind::kInvalidArgument, "\"{:.200}\" cannot name an uploaded file", name);
  }
  return folder_ / name;
}

void Uploads::append(const std::string& name, uint64_t offset, std::string_view bytes) const {
  const std::filesystem::path path = path_of(name);
  if (name.find('/') == std::string::npos) fail(ErrorKind::kInvalidArgument, "an uploaded file must be in a folder");
  create_directories(path.parent_path());
  const File file = File::open_to_write(path);
  if (file.size() != offset) throw HttpError(409, name + " is being uploaded from another window");
  file.write_at(offset, std::as_bytes(std::span(bytes)));
}

void Uploads::remove(const std::string& name) const { remove_all(path_of(name.substr(0, name.find('/')))); }

void Uploads::remove_abandoned() const {
  const auto oldest = std::filesystem::file_time_type::clock::now() - kUploadLifetime;
  std::error_code failure;  // The next visit tries again.
  for (const auto& entry : std::filesystem::directory_iterator(folder_, failure)) {
    if (entry.last_write_time(failure) < oldest) remove_all(entry.path(), failure);
  }
}

}  // namespace coppice::server
