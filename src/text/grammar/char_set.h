#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace coppice::grammar {

// A set of Unicode code points.
class CharSet {
 public:
  struct Range {
    uint32_t first;
    uint32_t last;
  };
  static constexpr uint32_t kLast = 0x10FFFF;

  CharSet() = default;
  CharSet(uint32_t first, uint32_t last) : CharSet(std::vector<Range>{{first, last}}) {}
  explicit CharSet(std::vector<Range> ranges);
  static CharSet all() { return {0, kLast}; }
  static CharSet of(std::string_view ascii);
  // By a short name such as "L" or "Nd". Nothing if there is no such general category.
  static std::optional<CharSet> category(std::string_view name);

  // Sorted, with gaps between them.
  const std::vector<Range>& ranges() const { return ranges_; }
  bool contains(uint32_t code_point) const;

  CharSet operator~() const;
  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }

 private:
  std::vector<Range> ranges_;
};

}  // namespace coppice::grammar
