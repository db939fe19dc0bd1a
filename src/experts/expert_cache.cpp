#include "experts/expert_cache.h"

#include <algorithm>

#include "base/finally.h"

namespace coppice {
namespace {

constexpr int kMostReadsAhead = 12;  // More would flush the cache for a prompt, and not keep the disk any busier.
constexpr int kLargestOrderedWave = 8;
constexpr int kDeviceWaveFactor = 4;  // A GPU needs larger waves to be busy.
constexpr int kPromptSlots = 12;
constexpr size_t kCountedPromptRows = 64;  // Earlier rows would have decayed to little.
constexpr size_t kScoredGuesses = 2;       // Even while none is read, so that guessing can resume.
constexpr float kLeastGuessedChance = 0.2F;
constexpr double kLeastUploadedShare = 0.15;  // Any less of an expert would not repay starting its upload.
constexpr size_t kUploadAlignment = 256;

}  // namespace

ExpertCache::ExpertCache(Backend& backend, ExpertReader::Read read, const StreamingOptions& options)
    : backend_(backend),
      on_gpu_(backend.device().is_gpu),
      skip_below_(options.skip_below),
      memory_(backend, options.memory, backend.device().unified ? options.spare : SlotMemory::Spare()),
      uploader_(backend.uploads() != nullptr ? std::make_unique<ExpertUploader>(backend, read, options.host_bytes)
                                             : nullptr),
      reader_(uploader_ ? std::bind_front(&ExpertUploader::read, uploader_.get()) : std::move(read)) {
  backend_.before_allocating([this](size_t bytes) { fit(bytes, false); });
}

ExpertCache::~ExpertCache() { backend_.before_allocating({}); }

int ExpertCache::add_layer(std::span<const ExpertRange> experts, size_t slot_bytes, int active) {
  layers_.push_back(
      {{experts.begin(), experts.end()}, std::vector(experts.size(), kNone), static_cast<size_t>(active), {}});
  for (const ExpertRange& expert : experts) {
    if (uploader_) uploader_->add(expert.offset, expert.size);
  }
  forecast_.add_layer(static_cast<int>(experts.size()), active);
  slot_bytes_ = std::max(slot_bytes_, slot_bytes);
  fewest_slots_ = std::max(fewest_slots_, active);
  expert_count_ += static_cast<int>(experts.size());
  memory_.shape(slot_bytes_, fewest_slots_, expert_count_);
  return static_cast<int>(layers_.size()) - 1;
}

void ExpertCache::begin_pass() {
  release_wave();
  for (const int expert : wanted_) {
    const int slot = slot_of(layer_, expert);
    if (slot != kNone) evict(slot);
  }
  wanted_.clear();
  drop_guesses();
  memory_.watch_system();
  fit(0, true);
}

// Inside a layer any slot may be in use, so the little that is allocated there is made up for at the next request.
void ExpertCache::fit(uint64_t more, bool may_grow) {
  if (resizing_ || !wanted_.empty() || !wave_.empty() || (slots_.empty() && !may_grow)) return;
  const int count = memory_.fitting(more);
  if (count == std::ssize(slots_) || (count > std::ssize(slots_) && !may_grow)) return;
  drop_guesses();
  for (int slot = count; slot < std::ssize(slots_); ++slot) evict(slot);
  while (reading_ > 0) collect(true);
  if (uploader_) backend_.uploads()->finish();
  resizing_ = true;
  const Finally done([&] {
    resizing_ = false;
    slots_.resize(memory_.count());
  });
  memory_.resize(count);
}

int64_t ExpertCache::lendable_bytes() const { return memory_.lendable_bytes(std::max(fewest_slots_, kPromptSlots)); }

ExpertStats ExpertCache::stats() const {
  ExpertStats stats = stats_;
  stats.bytes_read = reader_.bytes_read();
  stats.disk_seconds = reader_.seconds_per_byte() * static_cast<double>(stats.bytes_read);
  if (!uploader_) return stats;
  stats.bytes_read += uploader_->bytes_started();
  stats.disk_seconds += uploader_->seconds_per_byte() * static_cast<double>(uploader_->bytes_started());
  return stats;
}

// Of the link, if the host can keep every expert, and otherwise over all that has been read.
double ExpertCache::seconds_per_byte() const {
  if (uploader_ && uploader_->keeps_all()) return uploader_->seconds_per_byte();
  const ExpertStats all = stats();
  return all.bytes_read == 0 ? 0 : all.disk_seconds / static_cast<double>(all.bytes_read);
}

void ExpertCache::weigh(int layer, std::span<const Route> routes) {
  weights_.assign(layers_[layer].slots.size(), -1);
  for (const auto [expert, weight] : routes) weights_[expert] = std::max({0.0F, weights_[expert], std::abs(weight)});
}

void ExpertCache::count_uses(int layer, std::span<const Route> routes, bool is_prompt) {
  const size_t active = layers_[layer].active;
  layers_[layer].drafted.clear();
  if (!is_prompt) layers_[layer].drafted.assign(routes.begin(), routes.end());
  routes = is_prompt ? routes.last(std::min(routes.size(), kCountedPromptRows * active)) : routes.first(active);
  for (; !routes.empty(); routes = routes.subspan(active)) forecast_.observe(layer, routes.first(active));
}

void ExpertCache::accept(std::span<const int> rows) {
  for (int layer = 0; layer < std::ssize(layers_); ++layer) {
    const LayerExperts& experts = layers_[layer];
    for (const int row : rows) {
      forecast_.observe(layer, std::span(experts.drafted).subspan(row * experts.active, experts.active));
    }
  }
}

void ExpertCache::request(int layer, std::span<const Route> routes, bool is_prompt) {
  if (layer == layer_ + 1 && !is_prompt) {
    look_ahead_.timed(since_request_.seconds() - layer_wait_seconds_,
                      since_last_wave_.seconds() - upload_wait_seconds_);
  }
  since_request_ = {};
  layer_wait_seconds_ = 0;
  upload_wait_seconds_ = 0;
  fit(0, false);
  layer_ = layer;
  request_count_ += 1;
  weigh(layer, routes);
  collect(false);
  const uint64_t foreseen = stats_.foreseen;
  judge_guesses(layer);

  layer_misses_ = 0;
  for (int expert = 0; expert < std::ssize(weights_); ++expert) {
    if (weights_[expert] < 0) continue;
    if (const int slot = slot_of(layer, expert); slot != kNone) {
      slots_[slot].held = true;
      stats_.hits += 1;
    } else if (!is_prompt && weights_[expert] < skip_below_) {
      stats_.skipped += 1;
      continue;
    } else {
      layer_misses_ += 1;
    }
    wanted_.push_back(expert);
  }
  stats_.hits -= stats_.foreseen - foreseen;
  stats_.misses += layer_misses_ + stats_.foreseen - foreseen;

  // An upload takes little longer than a forecast, so the first goes by the last layer's.
  const auto missing = std::ranges::find(wanted_, kNone, [&](int expert) { return slot_of(layer, expert); });
  if (uploader_ && !is_prompt && missing != wanted_.end()) load(layer, *missing, false);
  count_uses(layer, routes, is_prompt);
  forecast_waits();
  start_reads();
}

void ExpertCache::forecast_waits() {
  forecast_.stand_at(layer_);
  for (Slot& slot : slots_) {
    if (slot.layer != kNone) slot.wait = forecast_.wait(slot.layer, slot.expert);
  }
}

void ExpertCache::judge_guesses(int layer) {
  if (guessed_layer_ == layer) {
    for (const auto source : {LookAhead::kRouter, LookAhead::kHistory}) {
      for (const int expert : guessed_[source]) look_ahead_.scored(source, weights_[expert] >= 0);
      guessed_[source].clear();
    }
    std::erase_if(guesses_, [&](const Guess& guess) {
      if (weights_[guess.expert] < 0 || guess.slot == kNone || slot_of(layer, guess.expert) != guess.slot) return false;
      confirm(guess.slot);
      stats_.foreseen += 1;
      return true;
    });
  }
  drop_guesses();
}

void ExpertCache::confirm(int slot) {
  Slot& guessed = slots_[slot];
  if (guessed.unsent == 0) return reader_.confirm(slot);
  const ExpertRange& range = layers_[guessed.layer].ranges[guessed.expert];
  const auto upload =
      uploader_->start(range.offset, {memory_.at(slot).address, range.size}, range.size - guessed.unsent);
  guessed.upload = upload.value();  // What the host keeps, it keeps for good.
  guessed.unsent = 0;
}

void ExpertCache::drop_guesses() {
  for (const Guess& guess : guesses_) {
    if (guess.slot == kNone || slot_of(guessed_layer_, guess.expert) != guess.slot) continue;
    slots_[guess.slot].held = slots_[guess.slot].fresh = false;
    if (slots_[guess.slot].reading || slots_[guess.slot].unsent > 0) evict(guess.slot);
  }
  guesses_.clear();
}

void ExpertCache::guess(int layer, std::span<const Route> routes) {
  // A guess may not take a slot that the layer in progress is waiting for.
  const bool has_room = std::ranges::none_of(wanted_, [&](int expert) { return slot_of(layer_, expert) == kNone; });
  const double read_seconds = seconds_per_byte() * static_cast<double>(slot_bytes_);
  const double shares = uploader_ && uploader_->keeps_all() ? look_ahead_.uploads(read_seconds)
                                                            : look_ahead_.guesses(layer_misses_, read_seconds);
  const auto reads = has_room ? static_cast<size_t>(shares + 1 - kLeastUploadedShare) : 0;
  guessed_layer_ = layer;
  weigh(layer, routes);
  rank_guesses(LookAhead::kRouter, skip_below_, std::max(reads, kScoredGuesses));
  for (int expert = 0; expert < std::ssize(weights_); ++expert) weights_[expert] = forecast_.next_chance(layer, expert);
  rank_guesses(LookAhead::kHistory, kLeastGuessedChance, std::max(reads, kScoredGuesses));
  for (const int expert : guessed_[look_ahead_.better_source()]) {
    const double share = std::min(shares - static_cast<double>(guesses_.size()), 1.0);
    if (guesses_.size() < reads) guesses_.push_back({expert, load(layer, expert, true, share)});
  }
}

void ExpertCache::rank_guesses(LookAhead::Source source, float least_weight, size_t most) {
  std::vector<int>& experts = guessed_[source];
  experts.clear();
  for (int expert = 0; expert < std::ssize(weights_); ++expert) {
    if (weights_[expert] >= least_weight && slot_of(guessed_layer_, expert) == kNone) experts.push_back(expert);
  }
  std::ranges::sort(experts, std::greater(), [&](int expert) { return weights_[expert]; });
  experts.resize(std::min(experts.size(), most));
}

void ExpertCache::start_reads() {
  const int most_ahead = kMostReadsAhead * (on_gpu_ ? kDeviceWaveFactor : 1);
  int ahead = 0;
  for (const int expert : wanted_) {
    if (slot_of(layer_, expert) == kNone && (ahead >= most_ahead || load(layer_, expert, false) == kNone)) return;
    ahead += slots_[slot_of(layer_, expert)].fresh ? 1 : 0;
  }
}

int ExpertCache::load(int layer, int expert, bool guess, double share) {
  int victim = kNone;
  float longest = -1;
  for (int index = 0; index < std::ssize(slots_); ++index) {
    const Slot& slot = slots_[index];
    if (slot.held || slot.reading || slot.wait <= longest) continue;
    victim = index;
    longest = slot.wait;
    if (slot.layer == kNone) break;
  }
  if (victim == kNone) return kNone;
  if (on_gpu_ && slots_[victim].given_in == request_count_) backend_.wait();
  evict(victim);
  const ExpertRange& range = layers_[layer].ranges[expert];
  const size_t size = range.size;
  const std::span out(uploader_ ? memory_.at(victim).address : backend_.host_address(memory_.at(victim)), size);
  const size_t sent =
      std::min(round_up(static_cast<size_t>(share * static_cast<double>(size)), kUploadAlignment), out.size());
  const auto upload = uploader_ ? uploader_->start(range.offset, out.first(sent)) : std::nullopt;
  if (!upload) reader_.start(victim, range, out.data(), guess);
  slots_[victim] = {.layer = layer,
                    .expert = expert,
                    .reading = !upload,
                    .held = true,
                    .fresh = true,
                    .wait = forecast_.wait(layer, expert),
                    .upload = upload.value_or(ExpertUploader::Upload{}),
                    .unsent = upload ? size - sent : 0};
  slot_of(layer, expert) = victim;
  reading_ += upload ? 0 : 1;
  return victim;
}

// A slot that is being filled stays out of use until the reader lets go of it.
void ExpertCache::evict(int slot) {
  const Slot old = slots_[slot];
  if (old.layer != kNone) slot_of(old.layer, old.expert) = kNone;
  if (old.reading) reader_.abandon(slot);
  slots_[slot] = {.reading = old.reading, .given_in = old.given_in};
}

void ExpertCache::collect(bool wait) {
  reader_.collect(landings_, wait);
  std::exception_ptr needed_failure;
  for (const auto& [slot, failure] : landings_) {
    slots_[slot].reading = false;
    reading_ -= 1;
    if (!failure) continue;
    if (slots_[slot].layer == layer_ && std::ranges::count(wanted_, slots_[slot].expert) > 0) needed_failure = failure;
    evict(slot);
  }
  if (needed_failure) std::rethrow_exception(needed_failure);
}

bool ExpertCache::awaits_any_of_first(size_t count) {
  return std::ranges::any_of(std::span(wanted_).first(std::min(count, wanted_.size())), [&](int expert) {
    return slot_of(layer_, expert) != kNone && slots_[slot_of(layer_, expert)].reading;
  });
}

void ExpertCache::release_wave() {
  for (const ExpertWeights& given : wave_) {
    Slot& slot = slots_[slot_of(layer_, given.expert)];
    slot.held = slot.fresh = false;
    slot.given_in = request_count_;
  }
  wave_.clear();
}

std::span<const ExpertWeights> ExpertCache::next_wave(bool in_order) {
  release_wave();
  // Half of the slots are left to fill while a prompt's wave is worked on.
  const int largest = kLargestOrderedWave * (on_gpu_ ? kDeviceWaveFactor : 1);
  const size_t most = in_order ? std::clamp(slots() / 2, 1, largest) : wanted_.size();
  if (on_gpu_ && !wanted_.empty() && reading_ > 0) backend_.submit();
  for (bool wait = false; !wanted_.empty() && wave_.empty(); wait = reading_ > 0) {
    const Stopwatch waiting;
    collect(wait);
    // Each wave costs a GPU several kernels, so it waits for a full one.
    for (; on_gpu_ && awaits_any_of_first(most); wait = true) collect(true);
    if (wait) {
      layer_wait_seconds_ += waiting.seconds();
      stats_.wait_seconds += waiting.seconds();
    }
    for (auto next = wanted_.begin(); next != wanted_.end() && wave_.size() < most;) {
      const int slot = slot_of(layer_, *next);
      if (slot != kNone && !slots_[slot].reading) {
        wave_.push_back({*next, memory_.at(slot)});
        next = wanted_.erase(next);
      } else if (in_order) {
        break;
      } else {
        ++next;
      }
    }
    start_reads();
    if (wave_.empty() && reading_ == 0 && slot_of(layer_, wanted_.front()) == kNone) make_room_for_first();
    since_last_wave_ = {};
  }
  if (uploader_ && !wave_.empty()) follow_uploads();
  return wave_;
}

void ExpertCache::follow_uploads() {
  ExpertUploader::Upload last;
  for (const ExpertWeights& given : wave_) {
    const ExpertUploader::Upload& upload = slots_[slot_of(layer_, given.expert)].upload;
    if (upload.ticket > last.ticket) last = upload;
  }
  const double seconds = uploader_->follow(last);
  upload_wait_seconds_ += seconds;
  layer_wait_seconds_ += seconds;
  stats_.wait_seconds += seconds;
}

// Every slot is held for later: by a guess, or by a hit whose turn has not come.
void ExpertCache::make_room_for_first() {
  if (!guesses_.empty()) return drop_guesses();
  const auto last =
      std::find_if(wanted_.rbegin(), wanted_.rend(), [&](int expert) { return slot_of(layer_, expert) != kNone; });
  evict(slot_of(layer_, *last));
}

}  // namespace coppice
