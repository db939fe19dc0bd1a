#include "text/grammar/member_progress.h"

#include <algorithm>

namespace coppice::grammar {
namespace {

constexpr size_t kMostTrackedMembers = 128;  // Each step in an object costs as much as all its names.

}  // namespace

MemberProgress::MemberProgress(const Shapes& shapes, const ObjectShape& object, MemberRules rules,
                               std::span<const uint32_t> words)
    : shapes_(shapes),
      object_(object),
      rules_(rules),
      any_order_(rules != MemberRules::kInOrder),
      listed_(object.members),
      words_(words.begin(), words.end()) {
  if (any_order_) listed_ = listed_.first(std::min(listed_.size(), kMostTrackedMembers));
  words_.resize(2 + (any_order_ ? listed_.size() / 32 : 0));
}

bool MemberProgress::is_open(uint32_t index) const {
  if (shapes_[listed_[index].value].is_empty()) return false;
  return any_order_ ? (words_[1 + index / 32] >> index % 32 & 1) == 0 : index >= words_[1];
}

uint32_t MemberProgress::missing() const {
  uint32_t count = 0;
  for (uint32_t i = 0; i < listed_.size(); ++i) count += listed_[i].is_required && is_open(i) ? 1 : 0;
  return count;
}

bool MemberProgress::can_close() const { return missing() == 0 && words_[0] >= object_.count.min; }

bool MemberProgress::is_invited(const ObjectShape::Others& others) const {
  const bool describes_none = object_.members.empty() && object_.patterns.empty();
  return rules_ == MemberRules::kAllThatAreValid || others.is_described || describes_none ||
         words_[0] < object_.count.min;
}

std::vector<uint32_t> MemberProgress::next_members() const {
  const bool has_room = words_[0] + missing() < object_.count.max;
  std::vector<uint32_t> indices;
  for (uint32_t i = 0; i < listed_.size(); ++i) {
    if (is_open(i) && (has_room || listed_[i].is_required)) indices.push_back(i);
  }
  if (any_order_) return indices;
  // None that is required may be skipped, nor so many that too few are left.
  const auto required = std::ranges::find_if(indices, [&](uint32_t i) { return listed_[i].is_required; });
  size_t choices = std::min<size_t>(required - indices.begin() + 1, indices.size());
  const size_t needed = object_.count.min - std::min(object_.count.min, words_[0]);
  if (needed > 0 && needed <= indices.size()) choices = std::min(choices, indices.size() - needed + 1);
  indices.resize(needed > indices.size() ? std::min<size_t>(choices, 1) : choices);
  return indices;
}

std::vector<ObjectShape::Others> MemberProgress::next_others() const {
  if (words_[0] + missing() >= object_.count.max) return {};
  if (!any_order_ && (missing() > 0 || (words_[0] < object_.count.min && !next_members().empty()))) return {};
  if (is_loosened()) return {{.value = Shapes::kAnything}};
  std::vector<ObjectShape::Others> kinds;
  std::ranges::copy_if(object_.others, std::back_inserter(kinds), [&](const auto& kind) { return is_invited(kind); });
  return kinds;
}

MemberProgress MemberProgress::after_other() const {
  MemberProgress later = *this;
  if (object_.count.max != CountRange::kUnbounded || words_[0] < object_.count.min) later.words_[0] += 1;
  if (!any_order_) later.words_[1] = static_cast<uint32_t>(object_.members.size());
  return later;
}

MemberProgress MemberProgress::after_member(uint32_t index) const {
  MemberProgress later = after_other();
  if (any_order_) {
    later.words_[1 + index / 32] |= 1U << index % 32;
  } else {
    later.words_[1] = index + 1;
  }
  return later;
}

}  // namespace coppice::grammar
