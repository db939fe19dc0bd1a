#pragma once

#include "decode/candidates.h"

namespace coppice {

// What the drafters say of one node's candidates, as the features of a softmax over them and "none of them".
class EdgeEvidence {
 public:
  static constexpr int kFeatures = 22;
  using Weights = std::array<float, kFeatures>;

  struct Forecast {
    std::array<float, Candidates::kCapacity> of{};  // Each candidate's probability.
    float none = 0;
  };

  // Without the draft model, it is as if that had not spoken.
  EdgeEvidence(const Candidates& candidates, bool with_draft_model);

  Forecast forecast(const Weights& weights) const;
  float likelihood(const Forecast& forecast, TokenId picked) const;
  // One step of gradient descent on the weights that made the forecast.
  void teach(Weights& weights, const Forecast& forecast, TokenId picked, float rate) const;

 private:
  struct Row {
    size_t index;  // Among the candidates.
    TokenId token;
    Weights features;
  };
  std::span<const Row> rows() const { return {rows_.data(), size_}; }

  std::array<Row, Candidates::kCapacity> rows_{};
  size_t size_ = 0;
};

}  // namespace coppice
