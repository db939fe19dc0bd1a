#include "server/app/recommendations.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <span>

#include "base/numbers.h"

namespace coppice::server {
namespace {

struct Suggestion {
  const char* model;
  const char* merit;
};

// Each list is in order of preference.
constexpr Suggestion kQuickModels[] = {
    {"smollm2:1.7b", "Quick even without a GPU, and tested on its real weights"},
    {"smollm2:360m", "Small, so its answers are simple, and tested on its real weights"},
    {"smollm2:135m", "The smallest, so its answers are often wrong, but tested on its real weights"},
};
constexpr Suggestion kAbleModels[] = {
    {"gemma4:26b", "Far larger, for harder questions, yet each token reads only a small part of it"},
    {"qwen3.5:9b", "Larger and slower, for harder questions, and it can think before it answers"},
    {"qwen3.5:4b", "Larger and slower, for harder questions, and it can think before it answers"},
};

// Adds the first that leaves a third of the memory to long chats and other programs, or else the last if `at_a_pinch`.
void recommend_one(std::span<const Suggestion> suggestions, bool at_a_pinch, const CatalogueView& view, Json& chosen) {
  for (const Suggestion& suggestion : suggestions) {
    const CatalogueEntry& entry = *catalogue_entry(suggestion.model);
    const uint64_t needed = memory_needed(entry.size) + entry.size.experts;
    const bool is_last_resort = at_a_pinch && &suggestion == &suggestions.back();
    if (!view.lacking(entry).empty() || (needed > view.memory / 3 * 2 && !is_last_resort)) continue;
    chosen.push_back({{"model", entry.name},
                      {"reason", fmt::format("{}. It takes about {} of the {} of memory that is free here.",
                                             suggestion.merit, format_size(needed), format_size(view.memory))}});
    return;
  }
}

}  // namespace

Json recommend_models(const CatalogueView& view) {
  Json chosen = Json::array();
  recommend_one(kQuickModels, true, view, chosen);
  recommend_one(kAbleModels, false, view, chosen);
  return chosen;
}

}  // namespace coppice::server
