#pragma once

#include <cstddef>
#include <cstdint>

namespace coppice::jinja {

constexpr size_t kMaxSourceBytes = 1 << 20;
constexpr int kMaxSyntaxDepth = 100;       // Brackets and blocks inside one another.
constexpr int kMaxExpressionHeight = 256;  // Also bounds chains such as a + b + c.
constexpr int kMaxValueDepth = 160;        // Leaves room above kMaxJsonDepth.
constexpr int64_t kMaxRange = 100000;      // As in Jinja2's sandbox.

// Blocks and expressions under way, across macro calls. A level takes up to 600 bytes of stack (g++ 12, -O3), so this
// fits the 512 KiB that macOS gives a thread.
constexpr int kMaxEvaluationDepth = 700;

// What one render may use.
struct Limits {
  uint64_t steps = 50'000'000;
  size_t memory_bytes = size_t{256} << 20;
  size_t output_bytes = size_t{32} << 20;
};

}  // namespace coppice::jinja
