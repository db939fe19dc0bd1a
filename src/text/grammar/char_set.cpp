#include "text/grammar/char_set.h"

#include <utf8proc.h>

#include <algorithm>

namespace coppice::grammar {

CharSet::CharSet(std::vector<Range> ranges) {
  std::ranges::sort(ranges, {}, &Range::first);
  for (const Range& range : ranges) {
    if (ranges_.empty() || range.first > ranges_.back().last + 1) ranges_.push_back(range);
    ranges_.back().last = std::max(ranges_.back().last, range.last);
  }
}

CharSet CharSet::of(std::string_view ascii) {
  std::vector<Range> ranges;
  for (const uint8_t byte : ascii) ranges.push_back({byte, byte});
  return CharSet(std::move(ranges));
}

std::optional<CharSet> CharSet::category(std::string_view name) {
  // Where each run of one category starts.
  static const auto kRuns = [] {
    std::vector<std::pair<uint32_t, std::string_view>> runs;
    for (int32_t code_point = 0, last = -1; code_point <= static_cast<int32_t>(kLast); ++code_point) {
      if (utf8proc_category(code_point) == last) continue;
      last = utf8proc_category(code_point);
      runs.emplace_back(code_point, utf8proc_category_string(code_point));
    }
    runs.emplace_back(kLast + 1, "");
    return runs;
  }();
  std::vector<Range> ranges;
  for (size_t i = 0; !name.empty() && i + 1 < kRuns.size(); ++i) {
    if (kRuns[i].second.starts_with(name)) ranges.push_back({kRuns[i].first, kRuns[i + 1].first - 1});
  }
  return ranges.empty() ? std::nullopt : std::optional(CharSet(std::move(ranges)));
}

bool CharSet::contains(uint32_t code_point) const {
  const auto range = std::ranges::lower_bound(ranges_, code_point, {}, &Range::last);
  return range != ranges_.end() && range->first <= code_point;
}

CharSet CharSet::operator~() const {
  CharSet gaps;
  uint32_t first = 0;
  for (const Range& range : ranges_) {
    if (range.first > first) gaps.ranges_.push_back({first, range.first - 1});
    first = range.last + 1;
  }
  if (first <= kLast) gaps.ranges_.push_back({first, kLast});
  return gaps;
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<Range> ranges = ranges_;
  ranges.insert(ranges.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(ranges));
}

}  // namespace coppice::grammar
