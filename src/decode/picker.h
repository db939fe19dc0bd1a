#pragma once

#include "decode/sampler.h"
#include "model/model.h"

namespace coppice {

// Reads the logits of the target's passes. On the host it looks at a row only when asked. A DeviceSampler samples all
// the rows where they are, so that a step brings back a few bytes of each; it must be told of them all beforehand.
// If it lacks some of a sampler's steps, the host fetches the rows on the path and samples those.
class Picker {
 public:
  explicit Picker(const Model& model)
      : backend_(model.backend()), device_(backend_.sampler()), stride_(model.spec().vocab) {}

  bool needs_notice() const { return device_ != nullptr; }
  // If it does: of each row in turn, with the tokens drafted on the way to it.
  void expect(Sampler& sampler, std::span<const TokenId> drafted);
  void forget_notices();
  void take(DevicePtr<const float> logits, int rows);  // Waits for them.

  // False if the sampler's constraint could not make this row's mask in time.
  bool can_sample(int row, const Sampler& sampler) const {
    return is_drawn_on_device(sampler) ? has_mask_[row] : sampler.is_ready({});
  }
  // As the sampler's methods. It may have accepted some of the tokens that were drafted at the notice.
  TokenId sample(int row, Sampler& sampler);
  // The `count` likeliest tokens of each of these rows. They last until the next call.
  std::span<const Ranking> likeliest(int first_row, int rows, const Sampler& sampler, int count);
  std::span<const float> logits(size_t row) const {
    return device_ != nullptr ? backend_.view(logits_ + row * stride_, stride_)
                              : viewed_.subspan(row * stride_, stride_);
  }

 private:
  bool is_drawn_on_device(const Sampler& sampler) const { return device_ != nullptr && !sampler.needs_host(); }

  Backend& backend_;
  DeviceSampler* device_;
  int stride_;
  DevicePtr<const float> logits_;
  std::span<const float> viewed_;  // Without a DeviceSampler.
  std::vector<LogitScan> scans_;   // One for each thread.
  std::vector<Ranking> rankings_;

  const Sampler* last_sampler_ = nullptr;
  std::vector<Draw> draws_;
  std::vector<LogitEdit> edits_;
  std::vector<uint32_t> masks_;
  std::vector<bool> has_mask_;  // For each draw: whether any mask that it needs is there.
  std::span<const Drawn> drawn_;
};

}  // namespace coppice
