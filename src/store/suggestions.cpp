#include "store/suggestions.h"

#include <algorithm>

#include "base/lower_case.h"

namespace coppice {
namespace {

constexpr size_t kMaxSuggestedBytes = 256;
constexpr size_t kMostSlips = 3;
constexpr size_t kLettersPerSlip = 5;

// A name to suggest, and one way in which people write it.
struct Spelling {
  std::string name;
  std::string written;
};

std::string letters_and_digits(std::string_view text) {
  std::string kept = in_lower_case(text);
  std::erase_if(kept, [](char c) { return std::string_view(" -_.:/").find(c) != std::string_view::npos; });
  return kept;
}

// How many letters must be added, dropped, changed or swapped with a neighbour.
size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

std::string without_owner(const std::string& name) { return name.substr(name.rfind('/') + 1); }

std::vector<Spelling> spellings_of(const std::vector<InstalledModel>& models) {
  std::vector<Spelling> spellings;
  for (const InstalledModel& model : models) {
    const std::string& name = model.name;
    for (const std::string& written : {name, without_owner(name), name.substr(0, name.find(':'))}) {
      spellings.push_back({name, written});
    }
  }
  return spellings;
}

std::string suggest_nearest(std::string_view text, const std::vector<Spelling>& spellings, size_t fewest_slips = 0) {
  if (text.size() > kMaxSuggestedBytes || std::ranges::find(spellings, text, &Spelling::name) != spellings.end()) {
    return {};
  }
  const std::string typed = letters_and_digits(text);
  const Spelling* nearest = nullptr;
  size_t least = std::clamp((typed.size() + 1) / kLettersPerSlip, fewest_slips, kMostSlips) + 1;
  for (const Spelling& spelling : spellings) {
    const size_t distance = edit_distance(typed, letters_and_digits(spelling.written));
    if (distance >= least) continue;
    least = distance;
    nearest = &spelling;
  }
  return nearest == nullptr ? "" : "; did you mean " + nearest->name + "?";
}

}  // namespace

std::string suggest_installed(std::string_view text, const std::vector<InstalledModel>& models) {
  return suggest_nearest(text, spellings_of(models));
}

std::string suggest_any_model(std::string_view text, const std::vector<InstalledModel>& models) {
  std::vector<Spelling> spellings = spellings_of(models);
  for (const CatalogueEntry& entry : catalogue()) {
    spellings.push_back({entry.name, entry.name});
    spellings.push_back({entry.name, without_owner(entry.source)});
    spellings.push_back({entry.source, entry.source});
    if (entry.is_default) spellings.push_back({entry.name, entry.family()});
  }
  return suggest_nearest(text, spellings);
}

std::string suggest_word(std::string_view text, const std::vector<std::string>& words) {
  std::vector<Spelling> spellings;
  spellings.reserve(words.size());
  for (const std::string& word : words) spellings.push_back({word, word});
  return suggest_nearest(text, spellings, 1);
}

}  // namespace coppice
