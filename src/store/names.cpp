#include "store/names.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "store/catalogue.h"
#include "store/gguf_names.h"
#include "store/hub/hub_address.h"

namespace coppice {
namespace {

constexpr size_t kMaxRepoPartBytes = 96;
constexpr size_t kMaxHubNameBytes = 2048;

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

// Takes ":Q4_K_M" or the like off the end. What looks like a mistyped width stays, to be refused.
std::string take_variant(std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos) return {};
  std::string variant = text.substr(colon);
  const bool like_width = variant.starts_with(":q") && variant.find_first_not_of("0123456789", 2) == std::string::npos;
  if (like_width || !is_repo_part(variant.substr(1))) return {};
  text.resize(colon);
  return variant == ":latest" ? "" : variant;  // Ollama writes that where no file is chosen.
}

// Takes ":q8" or another width off the end.
std::optional<Encoding> take_quant(std::string& text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos) return std::nullopt;
  const std::optional<Encoding> quant = parse_quant(std::string_view(text).substr(colon + 1));
  if (quant) text.resize(colon);
  return quant;
}

// Other engines' stores name their files by hash.
bool is_gguf_file(const std::filesystem::path& path) {
  if (!is_regular_file(path)) return false;
  if (path.extension() == ".gguf") return true;
  const File file = File::open_to_read(path);
  std::string magic(std::min<uint64_t>(4, file.size()), ' ');
  file.read_at(0, std::as_writable_bytes(std::span(magic)));
  return magic == "GGUF";
}

// Hugging Face's cache keeps a repo in models--OWNER--REPO/snapshots/COMMIT.
std::string folder_title(const std::filesystem::path& folder) {
  if (folder.extension() == ".gguf") return gguf_title(folder.filename().string());
  const std::string repo = folder.parent_path().parent_path().filename().string();
  if (folder.parent_path().filename() == "snapshots" && repo.starts_with("models--")) {
    return repo.substr(repo.rfind("--") + 2);
  }
  return folder.filename().string();
}

// Nothing if there is no such folder or file.
std::optional<SourceName> parse_local_name(const std::string& text) {
  std::error_code unreachable;
  SourceName source;
  source.location = text;
  if (!std::filesystem::exists(text, unreachable)) source.quant = take_quant(source.location);
  const std::filesystem::file_status status = std::filesystem::status(source.location, unreachable);
  if (is_directory(status)) {
    source.is_folder = true;
    source.location = std::filesystem::canonical(source.location).string();
    return source;
  }
  if (exists(status)) {
    if (!is_gguf_file(source.location)) {
      fail(ErrorKind::kUnsupported,
           "{} is a file, but not a GGUF one: give the folder that holds config.json and the .safetensors files", text);
    }
    // The file's own name is kept: in Hugging Face's cache it is a link, and the other parts lie beside the link.
    const std::filesystem::path path = std::filesystem::absolute(source.location);
    source.is_folder = true;
    source.location = (canonical(path.parent_path()) / path.filename()).string();
    return source;
  }
  return std::nullopt;
}

}  // namespace

std::optional<SourceName> parse_hub_name(std::string_view text) {
  constexpr const char* kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos || text.size() > kMaxHubNameBytes) return std::nullopt;
  SourceName source;
  source.location = text.substr(first, text.find_last_not_of(kSpace) + 1 - first);
  source.quant = take_quant(source.location);
  source.entry = catalogue_entry(source.location);
  source.location = source.entry != nullptr ? source.entry->source : repo_from_address(source.location);
  std::string variant = take_variant(source.location);
  if (const size_t at = source.location.find('@'); at != std::string::npos) {
    source.revision = source.location.substr(at + 1);
    source.location.resize(at);
    if (variant.empty()) variant = take_variant(source.location);
    if (is_repo_name(source.location) && !is_inner_path(source.revision)) {
      fail(ErrorKind::kInvalidArgument, "\"{}\" is not a branch, tag or commit", source.revision);
    }
  }
  if (!is_repo_name(source.location) || source.location.ends_with(".gguf")) return std::nullopt;
  source.location += variant;
  return source;
}

SourceName parse_source_name(const std::string& text) {
  const bool could_be_path = !text.empty() && std::none_of(text.begin(), text.end(), is_control_byte);
  if (auto local = could_be_path ? parse_local_name(text) : std::nullopt) return std::move(*local);
  if (auto remote = parse_hub_name(text)) return std::move(*remote);
  if (!could_be_path) {
    fail(ErrorKind::kInvalidArgument, "a model's name or source cannot be empty or hold control characters");
  }
  if (const std::string sizes = catalogue_sizes_for(text); !sizes.empty()) {
    fail(ErrorKind::kNotFound, "{:.300} is not in the catalogue, which has {}", text, sizes);
  }
  if (text.find("://") != std::string::npos) {
    fail(ErrorKind::kNotFound, "{:.300} is not the address of a model on huggingface.co or at HF_ENDPOINT", text);
  }
  fail(ErrorKind::kNotFound,
       "{:.300} was not found: it is not an installed model, a name from `coppice catalogue`, a folder, a GGUF file "
       "or a hub repo (owner/repo)",
       text);
}

std::string repo_of(const std::string& location) { return location.substr(0, location.find(':')); }

std::string variant_of(const std::string& location) {
  const size_t colon = location.find(':');
  return colon == std::string::npos ? "" : location.substr(colon + 1);
}

std::string default_model_name(const SourceName& source, Encoding quant, bool random_weights) {
  std::string name = source.is_folder ? folder_title(source.location) : source.location;
  if (!source.revision.empty()) name += "@" + source.revision;
  if (random_weights) name += "-random";
  if (quant != Encoding::kQ4) name += fmt::format(":{}", to_string(quant));
  return name;
}

std::optional<std::string> short_model_name(SourceName source, Encoding quant, bool random_weights) {
  const CatalogueEntry* entry = catalogue_entry_from(source.location);
  if (entry == nullptr) return std::nullopt;
  source.location = entry->name;
  return default_model_name(source, quant, random_weights);
}

}  // namespace coppice
