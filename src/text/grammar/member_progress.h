#pragma once

#include <span>

#include "text/schema/shapes.h"

namespace coppice::grammar {

enum class MemberRules {
  kInOrder,          // As the schema lists them. If it describes any, it gets no others, unless it needs them.
  kInAnyOrder,       // The same members.
  kAllThatAreValid,  // Also those that the schema merely does not forbid.
};

// Which members an object has so far, and so which may follow.
class MemberProgress {
 public:
  // The words are those of another one, or none for an object that has just been opened.
  MemberProgress(const Shapes& shapes, const ObjectShape& object, MemberRules rules, std::span<const uint32_t> words);

  const std::vector<uint32_t>& words() const { return words_; }
  // The object's members, or if they may come in any order and are very many, the first of them. The rest are then
  // loosened: any name that is not among these may follow, with any value.
  std::span<const ObjectShape::Member> listed() const { return listed_; }
  bool is_loosened() const { return listed_.size() < object_.members.size(); }

  bool can_close() const;
  std::vector<uint32_t> next_members() const;  // Indices into `listed`.
  std::vector<ObjectShape::Others> next_others() const;

  MemberProgress after_member(uint32_t index) const;
  MemberProgress after_other() const;

 private:
  bool is_open(uint32_t index) const;
  uint32_t missing() const;
  bool is_invited(const ObjectShape::Others& others) const;

  const Shapes& shapes_;
  const ObjectShape& object_;
  MemberRules rules_;
  bool any_order_;
  std::span<const ObjectShape::Member> listed_;
  // How many members have been written, if that matters. Then a bit for each member that is listed, or if they come in
  // order, the index of the next.
  std::vector<uint32_t> words_;
};

}  // namespace coppice::grammar
