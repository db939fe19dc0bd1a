#include "text/schema/schema_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <new>

#include "base/error.h"

namespace coppice {
namespace {

constexpr uint32_t kDeepestPatternGroups = 48;
constexpr uint32_t kPatternHeapKib = 8 << 10;
constexpr size_t kPatternSteps = 100'000;
constexpr size_t kPatternStepsPerByte = 200;

// The members of ECMAScript's \s and \S.
constexpr std::string_view kScriptSpace = R"(\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff)";
constexpr std::string_view kScriptNotSpace =
    R"(\x00-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e\u2060-\u2fff)"
    R"(\u3001-\ufefe\uff00-\u{10ffff})";

// Rewrites what PCRE2 would read otherwise than ECMAScript does.
std::string script_pattern_for_pcre2(std::string_view source) {
  std::string out;
  bool in_class = false;
  for (size_t at = 0; at < source.size();) {
    const std::string_view atom = source.substr(at, source[at] == '\\' ? 2 : 1);
    at += atom.size();
    const bool is_property = (atom == "\\p" || atom == "\\P") && source.substr(at).starts_with('{');
    const size_t name_end = is_property ? source.find('}', at) : std::string_view::npos;
    if (atom == "\\s" || atom == "\\S") {
      out += fmt::format("{}{}{}", in_class ? "" : "[", atom == "\\s" ? kScriptSpace : kScriptNotSpace,
                         in_class ? "" : "]");
    } else if (name_end != std::string_view::npos) {
      out += fmt::format("{}{{{}}}", atom, short_category_name(source.substr(at + 1, name_end - at - 1)));
      at = name_end + 1;
    } else if (is_property) {
      return out.append(atom).append(source.substr(at));
    } else {
      out += atom == "\\v" ? "\\x0b" : atom;
      in_class = in_class ? atom != "]" : atom == "[";
    }
    // A hyphen after a class of characters, as in [\w-.], is itself.
    const bool was_class = atom.size() == 2 && std::string_view("dDwWsSpP").find(atom[1]) != std::string_view::npos;
    if (in_class && was_class && source.substr(at).starts_with('-')) out += '\\';
  }
  return out;
}

template <class T>
std::unique_ptr<T, void (*)(T*)> owned(T* made, void (*release)(T*)) {
  if (made == nullptr) throw std::bad_alloc();
  return {made, release};
}

}  // namespace

SchemaPattern::SchemaPattern(std::string source) : source_(std::move(source)) {
  const auto context = owned(pcre2_compile_context_create(nullptr), pcre2_compile_context_free);
  pcre2_set_parens_nest_limit(context.get(), kDeepestPatternGroups);
  pcre2_set_newline(context.get(), PCRE2_NEWLINE_ANYCRLF);
  pcre2_set_compile_extra_options(context.get(), PCRE2_EXTRA_ALT_BSUX);
  // PCRE2 counts steps afresh at each place where it tries a match, so the pattern does its own searching.
  const std::string anchored = "(?s:.*?)(?:" + script_pattern_for_pcre2(source_) + ")";
  constexpr uint32_t kOptions = PCRE2_UTF | PCRE2_ANCHORED | PCRE2_DOLLAR_ENDONLY | PCRE2_ALLOW_EMPTY_CLASS |
                                PCRE2_MATCH_UNSET_BACKREF | PCRE2_NEVER_BACKSLASH_C;
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(anchored.data()), anchored.size(), kOptions, &error, &offset,
                            context.get()),
              pcre2_code_free);
  if (code_) return;
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  fail(ErrorKind::kInvalidArgument, "not a usable regular expression: {}", reinterpret_cast<char*>(message.data()));
}

std::optional<bool> SchemaPattern::matches(std::string_view text) const {
  const auto context = owned(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  const auto match = owned(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  pcre2_set_match_limit(context.get(), std::min<size_t>(kPatternSteps + kPatternStepsPerByte * text.size(), INT32_MAX));
  pcre2_set_heap_limit(context.get(), kPatternHeapKib);
  const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data()),
                                 text.size(), 0, 0, match.get(), context.get());
  if (status >= 0 || status == PCRE2_ERROR_NOMATCH) return status >= 0;
  return std::nullopt;
}

std::string_view short_category_name(std::string_view name) {
  constexpr std::pair<std::string_view, std::string_view> kNames[] = {{"Letter", "L"},
                                                                      {"Uppercase_Letter", "Lu"},
                                                                      {"Lowercase_Letter", "Ll"},
                                                                      {"Mark", "M"},
                                                                      {"Number", "N"},
                                                                      {"Decimal_Number", "Nd"},
                                                                      {"digit", "Nd"},
                                                                      {"Punctuation", "P"},
                                                                      {"Symbol", "S"},
                                                                      {"Separator", "Z"},
                                                                      {"Control", "Cc"}};
  if (name.starts_with("gc=") || name.starts_with("General_Category=")) name.remove_prefix(name.find('=') + 1);
  for (const auto& [long_name, short_name] : kNames) {
    if (name == long_name) return short_name;
  }
  return name;
}

}  // namespace coppice
