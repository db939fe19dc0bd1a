#include "decode/decoder.h"

#include "base/error.h"

namespace coppice {

Decoder::Decoder(Model& target, int vocab, DraftSources drafters, const BatchGrower& batch)
    : target_(target),
      draft_traits_(drafters.model != nullptr ? drafters.model->traits() : DraftModel::Traits{}),
      sequence_(target.new_sequence()),
      sampler_(vocab),
      grower_(batch.new_tree(std::move(drafters), sampler_)) {
  if (DraftSession* drafter = grower_->model()) drafter->watch(sequence_);
}

void Decoder::start(std::span<const TokenId> prompt, const Sampling& sampling, std::span<const PictureRows> pictures) {
  if (prompt.empty()) fail(ErrorKind::kInvalidArgument, "the prompt is empty");
  release();
  sampler_.start(sampling, prompt);
  const size_t kept = std::ranges::mismatch(text_, prompt).in1 - text_.begin();
  text_.assign(prompt.begin(), prompt.end());
  pictures_ = pictures;
  replying_ = false;
  grower_->follow(text_, kept);
}

void Decoder::restore(TextState state) {
  reading_.reset();
  sequence_ = std::move(state.target);
  DraftSession* drafter = grower_->model();
  if (drafter == nullptr) return;
  if (state.draft) state.draft->truncate(drafter->own_length(length()));
  drafter->restore(std::move(state.draft), length());
}

TextState Decoder::save() const {
  const DraftSession* drafter = grower_->model();
  return {sequence_.snapshot(), drafter != nullptr ? std::optional(drafter->save()) : std::nullopt,
          draft_traits_.can_rewind};
}

void Decoder::release() { restore({target_.new_sequence(), std::nullopt}); }

void Decoder::abandon_pass() {
  reading_.reset();
  sequence_.trim();
}

double Decoder::unread() const {
  return reading_ ? read_limit() - reading_end_ + reading_->tokens_left() : read_limit() - length();
}

int Decoder::read(int end, const std::function<bool()>* cancelled, Picker& picker, Emit emit) {
  DraftSession* drafter = grower_->model();
  if (!reading_) {
    reading_end_ = std::min(end, read_limit());
    if (drafter != nullptr && drafter->read(reading_end_)) return 0;
    reading_.emplace(
        target_, sequence_, std::span(text_).first(reading_end_).subspan(length()), reading_end_ == std::ssize(text_),
        PassOptions{.features = draft_traits_.features, .cancelled = cancelled, .views_logits = false}, pictures_);
  }
  const int before = length();
  reading_->advance();
  const std::optional<PassResult> pass = reading_->result();
  if (!pass) return 0;
  if (pass->device_logits) {
    replying_ = true;
    picker.forget_notices();
    if (picker.needs_notice()) picker.expect(sampler_, {});
    picker.take(pass->device_logits, 1);
    settle(picker, 0);
    grower_->follow(text_, text_.size() - 1);
  }
  if (drafter != nullptr) drafter->absorb(*pass, 0, length() - before);
  if (reading_->done()) reading_.reset();
  if (pass->device_logits) emit({text_.back(), false, picker, 0});
  return length() - before;
}

TokenId Decoder::settle(Picker& picker, int row) {
  const TokenId token = picker.sample(row, sampler_);
  sampler_.accept(token);
  text_.push_back(token);
  return token;
}

// Only the nodes on the path are sampled, each after its ancestors have been accepted for real.
std::span<const int> Decoder::walk(const PassResult& pass, Picker& picker, int first_row, Emit emit) {
  const size_t before = text_.size();
  size_t count = 0;
  for (int node = 0; node >= 0;) {
    path_[count++] = node;
    const TokenId token = settle(picker, first_row + node);
    const int child = grower_->tree().child(node, token);
    const bool goes_on = emit({token, child >= 0, picker, first_row + node});
    node = goes_on && child >= 0 && picker.can_sample(first_row + child, sampler_) ? child : -1;
  }
  const auto path = std::span(path_).first(count);
  grower_->learn(picker, first_row, path, std::span(text_).subspan(before));
  sequence_.commit(path);
  grower_->follow(text_, before);
  for (size_t first = 0, end = 0; grower_->model() != nullptr && first < count; first = end) {
    for (end = first + 1; end < count && path[end] == path[end - 1] + 1;) ++end;
    grower_->model()->absorb(pass, first_row + path[first], static_cast<int>(end - first));
  }
  return path;
}

}  // namespace coppice
