#include "text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <new>
#include <string>

#include "base/error.h"
#include "text/tokenizer/new_characters.h"
#include "text/tokenizer/unicode.h"

namespace coppice {
namespace {

std::string describe_pcre2_error(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

bool is_script_name(std::string_view name) {
  const std::string pattern = fmt::format("\\p{{sc:{}}}", name);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), PCRE2_UTF, &error, &offset, nullptr);
  const bool compiled = code != nullptr;
  pcre2_code_free(code);
  return compiled;
}

// The patterns are written for Oniguruma. Its \s is exactly Unicode's White_Space, where PCRE2's also takes U+180E. Its
// \p{Han} is that script alone, where PCRE2's also takes the punctuation that is used with it.
std::string in_pcre2_dialect(std::string_view pattern) {
  std::string out;
  for (size_t at = 0; at < pattern.size();) {
    const std::string_view atom = pattern.substr(at, pattern[at] == '\\' ? 2 : 1);
    at += atom.size();
    if (atom == "\\s") {
      out += "\\p{White_Space}";
    } else if (atom == "\\S") {
      out += "\\P{White_Space}";
    } else if ((atom == "\\p" || atom == "\\P") && pattern.substr(at).starts_with('{') &&
               is_script_name(pattern.substr(at + 1, pattern.find('}', at) - at - 1))) {
      out.append(atom).append("{sc:");
      at += 1;
    } else {
      out += atom;
    }
  }
  return out;
}

}  // namespace

SplitPattern::SplitPattern(std::string_view pattern, bool is_regex, std::string_view origin) : is_regex_(is_regex) {
  const std::string source = is_regex ? in_pcre2_dialect(pattern) : std::string(pattern);
  const uint32_t options =
      PCRE2_UTF | (is_regex ? PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C : PCRE2_LITERAL);
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), options, &error, &offset, nullptr),
      pcre2_code_free);
  if (!code_) {
    fail(ErrorKind::kUnsupported, "{}: cannot use the pre_tokenizer's pattern \"{:.200}\": {}", origin, pattern,
         describe_pcre2_error(error));
  }
  // Where this fails, as it does without executable memory, pcre2_match interprets the pattern.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

void SplitPattern::find_all(std::string_view text, const std::function<void(size_t, size_t)>& found) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                  pcre2_match_data_free);
  if (!match) throw std::bad_alloc();
  const std::optional<std::string> replaced = is_regex_ ? with_new_characters_replaced(text) : std::nullopt;
  if (replaced) text = *replaced;
  const PCRE2_SIZE* span = pcre2_get_ovector_pointer(match.get());
  for (size_t at = 0; at < text.size();) {
    // PCRE2's own UTF-8 check would read the rest of the text again for every match.
    const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                                   PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    if (status == PCRE2_ERROR_NOMATCH) return;
    if (status < 0) {
      fail(ErrorKind::kUnsupported, "the tokenizer's pattern cannot split this text: {}", describe_pcre2_error(status));
    }
    if (span[0] < at || span[0] > span[1]) fail(ErrorKind::kUnsupported, "the tokenizer's pattern matches backwards");
    found(span[0], span[1]);
    at = span[1];
    if (span[0] == span[1] && at < text.size()) at += character_at(text, at).size;
  }
}

}  // namespace coppice
