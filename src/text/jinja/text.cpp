#include "text/jinja/text.h"

#include <algorithm>

namespace coppice::jinja {

Origin Text::origin_at(size_t offset) const {
  const auto range = first_range_past(offset);
  return range != data_ranges_.end() && range->first <= offset ? Origin::kData : Origin::kTemplate;
}

void Text::append(std::string_view bytes, Origin origin) {
  Budget::spend();
  const size_t start = size();
  bytes_.append(bytes);
  if (origin == Origin::kData) mark_data(start, size());
}

void Text::append(const Text& other, size_t begin, size_t end) {
  const size_t start = size();
  append(other.view().substr(begin, end - begin));
  for (auto range = other.first_range_past(begin); range != other.data_ranges_.end() && range->first < end; ++range) {
    mark_data(start + std::max(range->first, begin) - begin, start + std::min(range->second, end) - begin);
  }
}

Text Text::slice(size_t begin, size_t end) const {
  Text part;
  part.append(*this, begin, end);
  return part;
}

void Text::mark_data(size_t begin, size_t end) {
  if (begin == end) return;
  if (!data_ranges_.empty() && data_ranges_.back().second == begin) {
    data_ranges_.back().second = end;
  } else {
    data_ranges_.emplace_back(begin, end);
  }
}

Vector<Text::Range>::const_iterator Text::first_range_past(size_t offset) const {
  return std::partition_point(data_ranges_.begin(), data_ranges_.end(),
                              [&](const Range& range) { return range.second <= offset; });
}

}  // namespace coppice::jinja
