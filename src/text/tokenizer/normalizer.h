#pragma once

#include <span>
#include <string>
#include <vector>

#include "text/tokenizer/tables.h"

namespace coppice {

// Text that knows, byte by byte, what came from a literal range.
struct MarkedText {
  std::string text;
  std::vector<bool> literal;

  bool any_literal(size_t begin, size_t end) const;
  MarkedText slice(size_t begin, size_t end) const;
};

// What replaces literal bytes is literal too.
MarkedText normalize_text(std::span<const NormalizerStep> steps, MarkedText text);

}  // namespace coppice
