#include "store/names.h"

#include <algorithm>

#include "base/error.h"
#include "text/tokenizer/unicode.h"

namespace coppice {
namespace {

constexpr size_t kMaxStemBytes = 240;
constexpr size_t kMaxRepoPartBytes = 96;
constexpr std::string_view kEscapedSlash = "%2F";

bool is_control_byte(unsigned char c) { return c < ' ' || c == 0x7F; }

// Whether it could be a relative path that stays below where it starts.
bool has_plain_segments(std::string_view text) {
  const std::string framed = fmt::format("/{}/", text);
  return framed.find("//") == std::string::npos && framed.find("/./") == std::string::npos &&
         framed.find("/../") == std::string::npos && std::none_of(text.begin(), text.end(), is_control_byte);
}

bool is_repo_part(std::string_view part) {
  const auto allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '-' ||
           c == '.';
  };
  return !part.empty() && part.size() <= kMaxRepoPartBytes && part.front() != '.' && part.front() != '-' &&
         part.find("..") == std::string_view::npos && std::all_of(part.begin(), part.end(), allowed);
}

bool is_repo_name(std::string_view text) {
  const size_t slash = text.find('/');
  return slash != std::string_view::npos && is_repo_part(text.substr(0, slash)) && is_repo_part(text.substr(slash + 1));
}

std::string replace_each(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = 0; (at = text.find(from)) != std::string_view::npos; text.remove_prefix(at + from.size())) {
    result.append(text.substr(0, at)).append(to);
  }
  return result.append(text);
}

std::string escape_model_name(std::string_view name) {
  return replace_each(replace_each(name, "%", "%25"), "/", kEscapedSlash);
}

// Hugging Face's cache keeps a repo in models--OWNER--REPO/snapshots/COMMIT.
std::string folder_title(const std::filesystem::path& folder) {
  const std::string repo = folder.parent_path().parent_path().filename().string();
  if (folder.parent_path().filename() == "snapshots" && repo.starts_with("models--")) {
    return repo.substr(repo.rfind("--") + 2);
  }
  return folder.filename().string();
}

}  // namespace

SourceName parse_source_name(const std::string& text) {
  if (text.empty() || std::any_of(text.begin(), text.end(), is_control_byte)) {
    fail(ErrorKind::kInvalidArgument, "a model's name or source cannot be empty or hold control characters");
  }
  std::error_code unreachable;
  SourceName source;
  source.location = text;
  if (const size_t colon = text.rfind(':'); colon != std::string::npos && !std::filesystem::exists(text, unreachable)) {
    source.quant = parse_quant(std::string_view(text).substr(colon + 1));
    if (source.quant) source.location.resize(colon);
  }
  const std::filesystem::file_status status = std::filesystem::status(source.location, unreachable);
  if (is_directory(status)) {
    source.is_folder = true;
    source.location = std::filesystem::canonical(source.location).string();
    return source;
  }
  if (exists(status)) {
    fail(ErrorKind::kUnsupported, "{} is a file: give the folder that holds config.json and the .safetensors files",
         text);
  }
  if (const size_t at = source.location.find('@'); at != std::string::npos) {
    source.revision = source.location.substr(at + 1);
    source.location.resize(at);
    if (is_repo_name(source.location) && !has_plain_segments(source.revision)) {
      fail(ErrorKind::kInvalidArgument, "\"{}\" is not a branch, tag or commit", source.revision);
    }
  }
  if (!is_repo_name(source.location)) {
    fail(ErrorKind::kNotFound,
         "{:.300} was not found: it is not an installed model, a folder or a hub repo (owner/repo)", text);
  }
  return source;
}

std::string default_model_name(const SourceName& source, Encoding quant, bool random_weights) {
  std::string name = source.is_folder ? folder_title(source.location) : source.location;
  if (!source.revision.empty()) name += "@" + source.revision;
  if (random_weights) name += "-random";
  if (quant != Encoding::kQ4) name += fmt::format(":{}", to_string(quant));
  return name;
}

bool is_valid_model_name(std::string_view name) {
  return has_plain_segments(name) && !name.starts_with('-') && valid_utf8_prefix(name) == name.size() &&
         escape_model_name(name).size() <= kMaxStemBytes;
}

std::string file_stem_for(std::string_view name) {
  if (!is_valid_model_name(name)) {
    fail(ErrorKind::kInvalidArgument,
         "\"{:.300}\" cannot name a model: a name is text of up to {} bytes, does not start with - or /, and has no . "
         "or .. between slashes",
         name, kMaxStemBytes);
  }
  return escape_model_name(name);
}

std::optional<std::string> model_name_for(std::string_view stem) {
  std::string name = replace_each(replace_each(stem, kEscapedSlash, "/"), "%25", "%");
  if (!is_valid_model_name(name) || escape_model_name(name) != stem) return std::nullopt;
  return name;
}

}  // namespace coppice
