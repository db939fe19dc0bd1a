#include "store/gguf_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "base/lower_case.h"

namespace coppice {
namespace {

constexpr std::string_view kGgufExtension = ".gguf";
constexpr std::string_view kPartPattern = "-#####-of-#####.gguf";
constexpr const char* kUsualVariant = "Q4_K_M";

// 0 for a file that is not a part.
int count_gguf_parts(const std::string& file) {
  const auto fits = [](char pattern, char c) { return pattern == '#' ? c >= '0' && c <= '9' : c == pattern; };
  const std::string_view end = std::string_view(file).substr(file.size() - std::min(file.size(), kPartPattern.size()));
  return std::ranges::equal(kPartPattern, end, fits) ? std::stoi(std::string(end.substr(10, 5))) : 0;
}

std::vector<std::string> all_gguf_parts(const std::string& file) {
  const int count = count_gguf_parts(file);
  if (count == 0) return {file};
  std::vector<std::string> parts;
  for (int part = 1; part <= count; ++part) {
    parts.push_back(fmt::format("{}-{:05}-of-{:05}.gguf", gguf_title(file), part, count));
  }
  return parts;
}

// In lower case, with a dash at each end and in place of each other separator.
std::string as_dashed_words(std::string_view text) {
  std::string words = in_lower_case(text);
  for (char& c : words) c = c == '.' || c == '/' ? '-' : c;
  return "-" + words + "-";
}

bool has_words(const std::string& file, const std::string& words) {
  return as_dashed_words(file).find(as_dashed_words(words)) != std::string::npos;
}

// Repos keep vision encoders, drafters and calibration data beside the models. "MTP" or "imatrix" in the middle of a
// name only says what the model holds or how it was made.
bool is_gguf_model(const std::string& file) {
  const std::filesystem::path path(file);
  const auto is_set_apart = [](const std::filesystem::path& part) {
    const std::string words = as_dashed_words(part.string());
    return is_hidden_file(part) || words.starts_with("-mtp-") || words.starts_with("-imatrix");
  };
  const auto is_named = [&](const char* kind) { return in_lower_case(file).find(kind) != std::string::npos; };
  const auto kinds = {"mmproj", "projector", "dflash", "eagle3", "dspark"};
  return file.ends_with(kGgufExtension) && std::none_of(path.begin(), path.end(), is_set_apart) &&
         std::ranges::none_of(kinds, is_named) && !as_dashed_words(file).ends_with("-imatrix-gguf-");
}

// Models have such words in their names too, so they tell only beside a model that has none.
bool may_be_drafter(const std::string& file) {
  std::string spaced = file;
  std::ranges::replace(spaced, '_', '-');
  const auto words = {"assistant", "draft", "drafter", "speculator"};
  return std::ranges::any_of(words, [&](const char* word) { return has_words(spaced, word); });
}

constexpr std::array kMmprojWidths = {"f16", "bf16", "q8_0", "f32"};  // The best first.

// The words of an mmproj file's name that tell its model, which may be none.
std::string model_words_of(const std::string& file) {
  std::string words = as_dashed_words(gguf_title(std::filesystem::path(file).filename().string()));
  const auto drop = [&](const char* word) {
    const std::string dashed = as_dashed_words(word);
    if (const size_t at = words.find(dashed); at != std::string::npos) words.replace(at, dashed.size(), "-");
  };
  std::ranges::for_each(kMmprojWidths, drop);
  drop("mmproj");
  drop("model");
  return words;
}

}  // namespace

std::string choose_mmproj_file(Source& source, const std::string& model_source) {
  std::map<std::string, std::vector<std::string>> by_model;
  std::vector<std::string> all;
  for (const std::string& file : source.list()) {
    if (is_hidden_file(file) || !file.ends_with(kGgufExtension)) continue;
    const bool is_mmproj = in_lower_case(file).find("mmproj") != std::string::npos;
    if (file == source.variant() && (is_mmproj || source.name() != model_source)) return file;
    if (is_mmproj) by_model[model_words_of(file)].push_back(all.emplace_back(file));
  }
  if (all.empty()) fail(ErrorKind::kNotFound, "there is no mmproj file beside {}", source.name());
  // In a folder of several models, the longest name that the model's own contains. "-" is in any.
  std::string own = as_dashed_words(model_source);
  std::ranges::replace_if(
      own, [](char letter) { return letter == ':' || letter == '\\'; }, '-');
  auto best = by_model.size() == 1 ? by_model.begin() : by_model.end();
  for (auto named = by_model.begin(); named != by_model.end(); ++named) {
    const bool is_longer = best == by_model.end() || named->first.size() > best->first.size();
    if (is_longer && own.find(named->first) != std::string::npos) best = named;
  }
  if (best == by_model.end()) {
    fail(ErrorKind::kInvalidArgument, "there is more than one mmproj file beside {}: {:.2000}", source.name(),
         fmt::format("{}", fmt::join(all, ", ")));
  }
  return std::ranges::min(best->second, {}, [](const std::string& file) {
    return std::ranges::find_if(kMmprojWidths, [&](const char* width) { return has_words(file, width); });
  });
}

std::string gguf_title(const std::string& file) {
  if (count_gguf_parts(file) > 0) return file.substr(0, file.size() - kPartPattern.size());
  return file.ends_with(kGgufExtension) ? file.substr(0, file.size() - kGgufExtension.size()) : file;
}

std::vector<std::string> choose_gguf_files(Source& source) {
  const std::string asked = source.variant();
  std::map<std::string, std::string> models;  // A file of each, by title.
  for (const std::string& file : source.list()) {
    if (file == asked) return all_gguf_parts(file);
    if (!is_gguf_model(file)) continue;
    if (file.ends_with("/" + asked)) return all_gguf_parts(file);
    models.emplace(gguf_title(file), file);
  }
  const auto is_drafter = [](const auto& model) { return may_be_drafter(model.second); };
  if (!may_be_drafter(asked) && !std::ranges::all_of(models, is_drafter)) std::erase_if(models, is_drafter);
  if (asked.empty() && models.size() <= 1) {
    return models.empty() ? std::vector<std::string>() : all_gguf_parts(models.begin()->second);
  }
  if (models.empty()) fail(ErrorKind::kNotFound, "{} was not found: there is no GGUF file", source.name());

  const std::string variant = asked.empty() ? kUsualVariant : asked;
  std::vector<std::string> titles;
  std::vector<std::string> fitting;
  for (const auto& [title, file] : models) {
    titles.push_back(title);
    if (has_words(file, variant)) fitting.push_back(title);
  }
  // Of X-Q4_K_M and X-UD-Q4_K_M, "Q4_K_M" means the first.
  std::ranges::stable_sort(fitting, {}, &std::string::size);
  const auto extends_shortest = [&](const std::string& title) {
    const std::string words = as_dashed_words(fitting.front());
    return as_dashed_words(title).starts_with(words.substr(0, words.rfind(as_dashed_words(variant)) + 1));
  };
  if (!fitting.empty() && std::ranges::all_of(fitting, extends_shortest))
    return all_gguf_parts(models[fitting.front()]);
  fail(asked.empty() || !fitting.empty() ? ErrorKind::kInvalidArgument : ErrorKind::kNotFound,
       "{} has {} {} model; name one of its GGUF files, as a path or after a colon: {:.2000}", source.name(),
       fitting.empty() ? "no" : "more than one", variant,
       fmt::format("{}", fmt::join(fitting.empty() ? titles : fitting, ", ")));
}

}  // namespace coppice
