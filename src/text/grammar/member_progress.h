#pragma once

#include <span>

#include "text/schema/shapes.h"

namespace coppice::grammar {

// Which members an object has so far, and so which may follow.
class MemberProgress {
 public:
  // The words are those of another one, or none for an object that has just been opened.
  MemberProgress(const Shapes& shapes, const ObjectShape& object, bool any_order, std::span<const uint32_t> words);

  const std::vector<uint32_t>& words() const { return words_; }

  bool can_close() const;
  // Indices into the object's members, and into its others.
  std::vector<uint32_t> next_members() const;
  std::vector<uint32_t> next_others() const;

  MemberProgress after_member(uint32_t index) const;
  MemberProgress after_other() const;

 private:
  bool is_open(uint32_t index) const;
  uint32_t missing() const;
  bool is_invited(const ObjectShape::Others& others) const;

  const Shapes& shapes_;
  const ObjectShape& object_;
  bool any_order_;
  // How many members have been written, if that matters. Then a bit for each member that is listed, or if they come in
  // order, the index of the next.
  std::vector<uint32_t> words_;
};

}  // namespace coppice::grammar
