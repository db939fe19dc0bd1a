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

void Picker::take(DevicePtr<const float> logits, int rows) {
  logits_ = logits;
  if (device_ != nullptr) {
    drawn_ = device_->draw({logits, stride_, draws_, edits_, masks_});
  } else {
    viewed_ = backend_.view(logits, static_cast<size_t>(rows) * stride_);
  }
}

TokenId Picker::sample(int row, Sampler& sampler) {
  if (is_drawn_on_device(sampler) && std::isfinite(drawn_[row].winners[0].score)) return drawn_[row].winners[0].token;
  return sampler.sample(logits(row));  // With no winner, this says why.
}

std::span<const Ranking> Picker::likeliest(int first_row, int rows, const Sampler& sampler, int count) {
  rankings_.resize(rows);
  if (device_ != nullptr) {
    for (int row = 0; row < rows; ++row) rankings_[row] = ranking_of(drawn_[first_row + row].likeliest, count);
    return rankings_;
  }
  scans_.resize(backend_.device().threads);
  backend_.on_threads(rows, [&](int row, int thread) {
    LogitScan& scan = scans_[thread];
    rankings_[row] =
        std::isfinite(scan.start(logits(first_row + row).first(sampler.vocab()))) ? scan.best(count) : Ranking();
  });
  return rankings_;
}

}  // namespace coppice
