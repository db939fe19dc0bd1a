#pragma once

#include <functional>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace coppice {

// A pre-tokenizer's pattern, compiled to machine code where PCRE2 can.
class SplitPattern {
 public:
  SplitPattern(std::string_view pattern, bool is_regex, std::string_view origin);

  // Calls found(begin, end) for each match in order. `text` must be UTF-8.
  void find_all(std::string_view text, const std::function<void(size_t, size_t)>& found) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
  bool is_regex_;
};

}  // namespace coppice
