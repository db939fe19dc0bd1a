#include "decode/picker.h"

namespace coppice {
namespace {

Ranking ranking_of(std::span<const Drawn::Entry> entries, int count) {
  Ranking ranking(count);
  if (!std::isfinite(entries.front().score)) return ranking;
  for (const auto [token, score] : entries) ranking.offer(token, score);
  return ranking;
}

}  // namespace

void Picker::expect(Sampler& sampler, std::span<const TokenId> drafted) {
  const auto edit_count = [&] { return static_cast<int32_t>(edits_.size()); };
  Draw draw = sampler.draw_after(drafted.size());
  if (&sampler == last_sampler_) {
    draw.text_edits = draws_.back().text_edits;
    draw.text_edits_end = draws_.back().text_edits_end;
  } else {
    draw.text_edits = edit_count();
    sampler.add_text_edits(edits_);
    draw.text_edits_end = edit_count();
  }
  draw.own_edits = edit_count();
  sampler.add_draft_edits(drafted, edits_);
  draw.own_edits_end = edit_count();
  has_mask_.push_back(drafted.empty() || sampler.is_ready(drafted));
  if (const auto mask = has_mask_.back() ? sampler.mask(drafted) : std::span<const uint32_t>(); !mask.empty()) {
    draw.mask = static_cast<int32_t>(masks_.size());
    masks_.insert(masks_.end(), mask.begin(), mask.end());
  }
  draws_.push_back(draw);
  last_sampler_ = &sampler;
}

void Picker::forget_notices() {
  draws_.clear();
  edits_.clear();
  masks_.clear();
  has_mask_.clear();
  last_sampler_ = nullptr;
}

void Picker::take(DevicePtr<const float> logits) {
  logits_ = logits;
  if (device_ != nullptr) drawn_ = device_->draw({logits, stride_, draws_, edits_, masks_});
}

TokenId Picker::sample(int row, Sampler& sampler) {
  if (device_ != nullptr && std::isfinite(drawn_[row].winners[0].score)) return drawn_[row].winners[0].token;
  return sampler.sample(logits(row));  // With no winner, this says why.
}

Ranking Picker::likeliest(int row, const Sampler& sampler, int count) {
  if (device_ != nullptr) return ranking_of(drawn_[row].likeliest, count);
  return std::isfinite(scan_.start(logits(row).first(sampler.vocab()))) ? scan_.best(count) : Ranking();
}

}  // namespace coppice
