#include "text/grammar/member_progress.h"

#include <algorithm>

namespace coppice::grammar {
namespace {

// In any order, later members are neither demanded nor kept from coming twice.
constexpr uint32_t kMostTrackedMembers = 1024;

}  // namespace

MemberProgress::MemberProgress(const Shapes& shapes, const ObjectShape& object, bool any_order,
                               std::span<const uint32_t> words)
    : shapes_(shapes), object_(object), any_order_(any_order), words_(words.begin(), words.end()) {
  words_.resize(2 + (any_order ? std::min<size_t>(object.members.size(), kMostTrackedMembers - 1) / 32 : 0));
}

bool MemberProgress::is_open(uint32_t index) const {
  if (shapes_[object_.members[index].value].is_empty()) return false;
  if (!any_order_) return index >= words_[1];
  return index >= kMostTrackedMembers || (words_[1 + index / 32] >> index % 32 & 1) == 0;
}

uint32_t MemberProgress::missing() const {
  uint32_t count = 0;
  for (uint32_t i = 0; i < object_.members.size() && (!any_order_ || i < kMostTrackedMembers); ++i) {
    count += object_.members[i].is_required && is_open(i) ? 1 : 0;
  }
  return count;
}

bool MemberProgress::can_close() const { return missing() == 0 && words_[0] >= object_.count.min; }

// Where order is kept, an object that describes some of its members gets no others, unless it needs them.
bool MemberProgress::is_invited(const ObjectShape::Others& others) const {
  const bool describes_none = object_.members.empty() && object_.patterns.empty();
  return any_order_ || others.is_described || describes_none || words_[0] < object_.count.min;
}

std::vector<uint32_t> MemberProgress::next_members() const {
  const bool has_room = words_[0] + missing() < object_.count.max;
  std::vector<uint32_t> indices;
  for (uint32_t i = 0; i < object_.members.size(); ++i) {
    if (is_open(i) && (has_room || object_.members[i].is_required)) indices.push_back(i);
  }
  if (any_order_) return indices;
  // None that is required may be skipped, nor so many that too few are left.
  const auto required = std::ranges::find_if(indices, [&](uint32_t i) { return object_.members[i].is_required; });
  size_t choices = std::min<size_t>(required - indices.begin() + 1, indices.size());
  const size_t needed = object_.count.min - std::min(object_.count.min, words_[0]);
  if (needed > 0 && needed <= indices.size()) choices = std::min(choices, indices.size() - needed + 1);
  indices.resize(needed > indices.size() ? std::min<size_t>(choices, 1) : choices);
  return indices;
}

std::vector<uint32_t> MemberProgress::next_others() const {
  std::vector<uint32_t> indices;
  if (words_[0] + missing() >= object_.count.max || (!any_order_ && missing() > 0)) return indices;
  const bool is_short = !any_order_ && words_[0] < object_.count.min;
  for (uint32_t i = 0; i < object_.others.size() && !(is_short && !next_members().empty()); ++i) {
    if (is_invited(object_.others[i])) indices.push_back(i);
  }
  return indices;
}

MemberProgress MemberProgress::after_other() const {
  MemberProgress later = *this;
  if (object_.count.max != CountRange::kUnbounded || words_[0] < object_.count.min) later.words_[0] += 1;
  if (!any_order_) later.words_[1] = static_cast<uint32_t>(object_.members.size());
  return later;
}

MemberProgress MemberProgress::after_member(uint32_t index) const {
  MemberProgress later = after_other();
  if (!any_order_) {
    later.words_[1] = index + 1;
  } else if (index < kMostTrackedMembers) {
    later.words_[1 + index / 32] |= 1U << index % 32;
  }
  return later;
}

}  // namespace coppice::grammar
