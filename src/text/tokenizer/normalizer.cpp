#include "text/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "text/tokenizer/unicode.h"

namespace coppice {
namespace {

void append_marked(MarkedText& out, std::string_view text, bool literal) {
  out.text += text;
  out.literal.resize(out.text.size(), literal);
}

void copy_marked(MarkedText& out, const MarkedText& in, size_t begin, size_t end) {
  out.text.append(in.text, begin, end - begin);
  for (size_t i = begin; i < end; ++i) out.literal.push_back(in.literal[i]);
}

// Nothing composes or reorders across the start of an ASCII character, so the stretches between them are independent.
MarkedText compose_marked(const MarkedText& in) {
  MarkedText out;
  for (size_t begin = 0, end = 0; begin < in.text.size(); begin = end) {
    end = begin + 1;
    while (end < in.text.size() && static_cast<uint8_t>(in.text[end]) >= 0x80) ++end;
    const std::string_view stretch = std::string_view(in.text).substr(begin, end - begin);
    const std::string composed = stretch.size() == 1 ? std::string(stretch) : to_nfc(stretch);
    const size_t same =
        std::mismatch(stretch.begin(), stretch.end(), composed.begin(), composed.end()).first - stretch.begin();
    copy_marked(out, in, begin, begin + same);
    append_marked(out, std::string_view(composed).substr(same), in.any_literal(begin + same, end));
  }
  return out;
}

MarkedText replace_marked(const MarkedText& in, const NormalizerStep& step) {
  MarkedText out;
  size_t done = 0;
  for (size_t at = in.text.find(step.pattern); at != std::string::npos; at = in.text.find(step.pattern, done)) {
    copy_marked(out, in, done, at);
    done = at + step.pattern.size();
    append_marked(out, step.content, in.any_literal(at, done));
  }
  copy_marked(out, in, done, in.text.size());
  return out;
}

// The blocks of Han characters that BERT knew.
bool is_ideograph(int32_t point) {
  constexpr std::pair<int32_t, int32_t> kBlocks[] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},
                                                     {0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF},
                                                     {0x2F800, 0x2FA1F}};
  return std::ranges::any_of(kBlocks, [&](const auto& block) { return point >= block.first && point <= block.second; });
}

void append_code_point(int32_t point, std::string& out) {
  std::array<uint8_t, 4> bytes{};
  out.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(point, bytes.data()));
}

void map_character(NormalizerStep::Kind kind, int32_t point, std::string& out) {
  using Kind = NormalizerStep::Kind;
  if (point >= ' ' && point < 0x7F && kind != Kind::kLowerCase) return out.push_back(static_cast<char>(point));
  if (kind == Kind::kDropControls) {
    const utf8proc_category_t category = utf8proc_category(point);
    const bool is_control =
        category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_CO;
    if (point == 0xFFFD || (is_control && point != '\t' && point != '\n' && point != '\r')) return;
    append_code_point(is_white_space(point) ? ' ' : point, out);
  } else if (kind == Kind::kSpaceOutIdeographs) {
    const char* space = is_ideograph(point) ? " " : "";
    append_code_point(point, out += space);
    out += space;
  } else if (kind == Kind::kDropAccents) {
    std::array<int32_t, 4> parts{};
    const auto count = utf8proc_decompose_char(point, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
    for (const int32_t part : std::span(parts).first(count)) {
      if (utf8proc_category(part) != UTF8PROC_CATEGORY_MN) append_code_point(part, out);
    }
  } else {
    append_code_point(utf8proc_tolower(point), out);
  }
}

MarkedText map_marked(const MarkedText& in, NormalizerStep::Kind kind) {
  MarkedText out;
  for (size_t at = 0; at < in.text.size();) {
    const auto [point, size] = character_at(in.text, at);
    map_character(kind, point, out.text);
    while (out.literal.size() < out.text.size()) out.literal.push_back(in.literal[at]);
    at += size;
  }
  return out;
}

}  // namespace

bool MarkedText::any_literal(size_t begin, size_t end) const {
  while (begin < end && !literal[begin]) ++begin;
  return begin < end;
}

MarkedText MarkedText::slice(size_t begin, size_t end) const {
  MarkedText out;
  copy_marked(out, *this, begin, end);
  return out;
}

MarkedText normalize_text(std::span<const NormalizerStep> steps, MarkedText text) {
  for (const NormalizerStep& step : steps) {
    if (text.text.empty()) break;
    switch (step.kind) {
      case NormalizerStep::Kind::kNfc:
        text = compose_marked(text);
        break;
      case NormalizerStep::Kind::kPrepend:
        text.text.insert(0, step.content);
        text.literal.insert(text.literal.begin(), step.content.size(), text.literal.front());
        break;
      case NormalizerStep::Kind::kReplace:
        text = replace_marked(text, step);
        break;
      default:
        text = map_marked(text, step.kind);
    }
  }
  return text;
}

}  // namespace coppice
