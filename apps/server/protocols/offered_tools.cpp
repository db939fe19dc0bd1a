#include "server/protocols/offered_tools.h"

#include <fmt/core.h>

#include <algorithm>

namespace coppice::server {

void OfferedTools::declare(Json function, bool is_offered, const JsonField& place) {
  constexpr size_t kMostDeclared = 4096;
  const size_t index = places_.emplace(function["name"].get<std::string>(), entries_.size()).first->second;
  if (index == kMostDeclared) place.invalid(fmt::format("more than {} tools", kMostDeclared));
  if (index == entries_.size()) entries_.emplace_back();
  entries_[index] = {std::move(function), is_offered};
}

void OfferedTools::set_offered(const std::string& name, bool is_offered) {
  if (const auto found = places_.find(name); found != places_.end()) entries_[found->second].is_offered = is_offered;
}

void OfferedTools::set_all_offered(bool is_offered) {
  for (Entry& entry : entries_) entry.is_offered = is_offered;
}

Json OfferedTools::take() {
  Json offered;
  for (Entry& entry : entries_) {
    if (entry.is_offered) offered.push_back(std::move(entry.function));
  }
  *this = {};
  return offered;
}

bool is_called_directly(const JsonField& tool) {
  const Json& callers = tool["allowed_callers"].json();
  return callers.empty() || std::count(callers.begin(), callers.end(), "direct") > 0;
}

void log_skipped_tool(const Log& log, std::string_view type) {
  log(fmt::format("skipped a tool of type {:.40}, which only its maker's service has", type));
}

}  // namespace coppice::server
