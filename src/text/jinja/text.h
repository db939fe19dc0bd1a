#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "text/jinja/budget.h"

namespace coppice::jinja {

// Who wrote a byte: the template (or the model's own files), or whoever sent the conversation.
enum class Origin { kTemplate, kData };

// A UTF-8 string that remembers the origin of each byte. Offsets are in bytes.
class Text {
 public:
  using Range = std::pair<size_t, size_t>;

  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = Origin::kTemplate) { append(bytes, origin); }

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  // Half-open, sorted, never empty and never touching.
  const Vector<Range>& data_ranges() const { return data_ranges_; }
  Origin origin_at(size_t offset) const;

  void reserve(size_t bytes) { bytes_.reserve(bytes); }
  void append(std::string_view bytes, Origin origin = Origin::kTemplate);
  void append(const Text& other) { append(other, 0, other.size()); }
  void append(const Text& other, size_t begin, size_t end);
  Text slice(size_t begin, size_t end) const;

 private:
  void mark_data(size_t begin, size_t end);
  Vector<Range>::const_iterator first_range_past(size_t offset) const;

  std::basic_string<char, std::char_traits<char>, Metered<char>> bytes_;
  Vector<Range> data_ranges_;
};

}  // namespace coppice::jinja
