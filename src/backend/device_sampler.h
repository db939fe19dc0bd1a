#pragma once

#include <span>

#include "backend/buffer.h"
#include "base/types.h"

namespace coppice {

// A logit becomes (divided by the repetition penalty if `repeated`, or multiplied if negative) minus `lowered`.
struct LogitEdit {
  TokenId token;
  int32_t repeated;
  float lowered;
};

// How one row's token is drawn; decode/sampler.h says what the settings mean.
struct Draw {
  float temperature = 0;
  int32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  float repetition_penalty = 1;
  int32_t vocab = 0;  // Logits from here up are ignored.
  uint64_t noise_key = 0;
  // Two ranges of the edits: those of its text, and its own, which replace them.
  int32_t text_edits = 0;
  int32_t text_edits_end = 0;
  int32_t own_edits = 0;
  int32_t own_edits_end = 0;
  int32_t mask = -1;  // Where its words start, if it has a mask.
};

struct Draws {
  DevicePtr<const float> logits;  // [rows][stride]
  int stride = 0;
  std::span<const Draw> rows;
  std::span<const LogitEdit> edits;
  std::span<const uint32_t> masks;
};

// Both lists are best first, and padded with a score of minus infinity. Only their first entries are sure to be exact.
struct Drawn {
  static constexpr int kCount = 8;
  struct Entry {
    TokenId token;
    float score;
  };
  Entry winners[kCount];    // NOLINT(modernize-avoid-c-arrays): by logit and noise. The first is the sample.
  Entry likeliest[kCount];  // NOLINT(modernize-avoid-c-arrays): by logit.
};

// Rows that lie in two parts. Columns are numbered through the first and on into the second.
struct SplitRows {
  DevicePtr<const float> first;   // [rows][first_cols]
  DevicePtr<const float> second;  // [rows][second_stride]
  int32_t rows = 0;
  int32_t first_cols = 0;
  int32_t second_cols = 0;
  int32_t second_stride = 0;
};

struct Selected {
  int32_t col;
  float value;
};

// What a backend may add so that logits need not leave it. Without it, the host views them and does the same. Each of
// these waits, and its result lasts until the next call of the same.
class DeviceSampler {
 public:
  virtual ~DeviceSampler() = default;

  virtual std::span<const Drawn> draw(const Draws& draws) = 0;
  // [rows][count]: each row's highest values, in no order. A row must have that many; NaN counts as minus infinity.
  virtual std::span<const Selected> select_best(const SplitRows& rows, int count) = 0;
  virtual std::span<const float> gather(DevicePtr<const float> values, std::span<const int32_t> places) = 0;
};

}  // namespace coppice
