#include "text/tokenizer/normalizer.h"

#include <algorithm>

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
    }
  }
  return text;
}

}  // namespace coppice
