#include "store/file_names.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/lower_case.h"
#include "format/checksum.h"
#include "text/tokenizer/unicode.h"

namespace coppice {
namespace {

constexpr size_t kMaxNameBytes = 240;
constexpr size_t kMaxStemBytes = 247;  // With an extension, 255.
constexpr std::string_view kHashMark = "%~";

bool has_plain_segments(std::string_view text) {
  const std::string framed = fmt::format("/{}/", text);
  return framed.find("//") == std::string::npos && framed.find("/./") == std::string::npos &&
         framed.find("/../") == std::string::npos && std::none_of(text.begin(), text.end(), is_control_byte);
}

std::string escaped(std::string_view name, std::string_view unsafe) {
  std::string stem;
  for (const char c : name) stem += unsafe.find(c) == unsafe.npos ? std::string(1, c) : fmt::format("%{:02X}", c);
  return stem;
}

// Windows takes these for devices, with any extension.
bool is_device_name(std::string_view name) {
  std::string word = in_lower_case(std::string(name.substr(0, name.find('.'))));
  word.resize(word.find_last_not_of(' ') + 1);
  constexpr std::array kWhole = {"con", "prn", "aux", "nul", "conin$", "conout$"};
  if (std::ranges::count(kWhole, word) > 0) return true;
  const bool is_port = word.starts_with("com") || word.starts_with("lpt");
  return is_port && word.size() > 3 && word.size() <= 5 && (word[3] < 'a' || word[3] > 'z');
}

// Only Linux is sure to take it, but stores that have it keep it.
std::string plain_stem(std::string_view name) { return escaped(name, "%/"); }

// A disk that is blind to case or accents would take some names for each other, so those end with a hash.
std::string portable_stem(std::string_view name) {
  std::string stem = escaped(name, R"(%/\:*?"<>|)");
  if (is_device_name(name)) stem = escaped(name.substr(0, 1), name) + stem.substr(1);
  if (std::ranges::any_of(name, [](unsigned char c) { return (c >= 'A' && c <= 'Z') || c >= 0x80; })) {
    stem += fmt::format("{}{:08x}", kHashMark, checksum(name) & UINT32_MAX);
  }
  return stem.size() <= kMaxStemBytes ? stem : plain_stem(name);
}

// By listing, since asking for one name could find another.
bool has_stem(const std::filesystem::path& folder, const std::string& stem) {
  std::error_code missing;
  const std::filesystem::directory_iterator files(folder, missing);
  return std::any_of(begin(files), end(files), [&](const auto& file) { return file.path().stem().string() == stem; });
}

}  // namespace

bool is_inner_path(std::string_view text) { return has_plain_segments(text) && text.find_first_of("\\:") == text.npos; }

bool is_valid_model_name(std::string_view name) {
  return has_plain_segments(name) && !name.starts_with('-') && valid_utf8_prefix(name) == name.size() &&
         plain_stem(name).size() <= kMaxNameBytes && !std::filesystem::path(portable_stem(name)).has_parent_path();
}

std::string file_stem_for(std::string_view name, const std::filesystem::path& folder) {
  if (!is_valid_model_name(name)) {
    fail(ErrorKind::kInvalidArgument,
         "\"{:.300}\" cannot name a model: a name is text of up to {} bytes, does not start with - or /, and has no . "
         "or .. between slashes",
         name, kMaxNameBytes);
  }
  std::string plain = plain_stem(name);
  std::string portable = portable_stem(name);
  return plain == portable || has_stem(folder, plain) ? plain : portable;
}

std::optional<std::string> model_name_for(std::string_view stem) {
  std::string name;
  for (size_t at = 0; at < stem.size() && !stem.substr(at).starts_with(kHashMark); ++at) {
    auto byte = static_cast<uint8_t>(stem[at]);
    if (byte == '%' && at + 2 < stem.size()) {
      std::from_chars(&stem[at + 1], &stem[at + 1] + 2, byte, 16);
      at += 2;
    }
    name += static_cast<char>(byte);
  }
  const bool is_its_stem = is_valid_model_name(name) && (portable_stem(name) == stem || plain_stem(name) == stem);
  return is_its_stem ? std::optional(name) : std::nullopt;
}

}  // namespace coppice
