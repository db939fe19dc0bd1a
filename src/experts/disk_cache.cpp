#include "experts/disk_cache.h"

#include <algorithm>

#include "base/finally.h"

namespace coppice {
namespace {

constexpr int kMostReadsAhead = 12;  // More would flush the cache for a prompt, and not keep the disk any busier.
constexpr int kLargestOrderedWave = 8;
constexpr int kGpuWaveFactor = 4;    // A GPU needs larger waves to be busy.
constexpr int kGpuVotingStride = 4;  // It would stand idle for a tenth of its time if each layer voted.

}  // namespace

DiskCache::DiskCache(Backend& backend, ExpertReader::Read read, const StreamingOptions& options, Behind behind)
    : backend_(backend),
      behind_(behind),
      skip_below_(options.skip_below),
      memory_(backend, options.memory, options.spare, behind.uploads),
      reader_(std::move(read)) {
  backend_.before_allocating([this](size_t bytes) { fit(bytes, false); });
}

DiskCache::~DiskCache() { backend_.before_allocating({}); }

int DiskCache::add_layer(std::span<const ExpertRange> experts, size_t slot_bytes, int active) {
  ranges_.emplace_back(experts.begin(), experts.end());
  table_.add_layer(experts.size());
  forecast_.add_layer(static_cast<int>(experts.size()), active);
  memory_.add_layer(slot_bytes, active, static_cast<int>(experts.size()));
  return static_cast<int>(ranges_.size()) - 1;
}

int DiskCache::wave_factor() const { return backend_.device().is_gpu || behind_.front != nullptr ? kGpuWaveFactor : 1; }

void DiskCache::begin_pass() {
  release_wave();
  for (const int expert : wanted_) {
    if (slot_of(expert) != kNone) evict(slot_of(expert));
  }
  wanted_.clear();
  drop_guesses();
  memory_.watch_system();
  fit(0, true);
}

// Inside a layer any slot may be in use, so the little that is allocated there is made up for at the next request.
void DiskCache::fit(uint64_t more, bool may_grow) {
  if (resizing_ || !wanted_.empty() || !wave_.empty() || (table_.size() == 0 && !may_grow)) return;
  const int count = memory_.fitting(more);
  if (count == table_.size() || (count > table_.size() && !may_grow)) return;
  drop_guesses();
  for (int slot = count; slot < table_.size(); ++slot) evict(slot);
  while (reading_ > 0) collect(true);
  if (behind_.uploads != nullptr) behind_.uploads->finish();
  resizing_ = true;
  const Finally done([&] {
    resizing_ = false;
    table_.resize(memory_.count());
    uses_.resize(memory_.count());
  });
  memory_.resize(count);
}

ExpertStats DiskCache::stats() const {
  ExpertStats stats = stats_;
  stats.bytes_read = reader_.bytes_read();
  stats.disk_seconds = reader_.seconds_per_byte() * static_cast<double>(stats.bytes_read);
  return stats;
}

void DiskCache::request(int layer, std::span<const Route> routes, bool is_prompt) {
  if (layer == layer_ + 1 && !is_prompt) {
    prefetcher_.timed(since_request_.seconds() - layer_wait_seconds_, since_last_wave_.seconds());
  }
  since_request_ = {};
  layer_wait_seconds_ = 0;
  fit(0, false);
  layer_ = layer;
  request_count_ += 1;
  weights_.resize(ranges_[layer].size());
  weigh_experts(routes, weights_);
  collect(false);
  const uint64_t foreseen = stats_.foreseen;
  prefetcher_.judge(layer, weights_);
  confirm_guesses();

  layer_misses_ = 0;
  for (int expert = 0; expert < std::ssize(weights_); ++expert) {
    if (weights_[expert] < 0 || is_in_front(layer, expert)) continue;
    if (slot_of(expert) != kNone) {
      table_[slot_of(expert)].held = true;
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

  forecast_.observe_pass(layer, routes, is_prompt);
  forecast_.stand_at(layer, behind_.front != nullptr ? kGpuVotingStride : 1);
  if (!holds_all()) table_.update_waits(forecast_);
  start_reads();
}

void DiskCache::confirm_guesses() {
  std::erase_if(guesses_, [&](const Guess& guess) {
    const bool is_right = guessed_layer_ == layer_ && weights_[guess.expert] >= 0 && !is_in_front(layer_, guess.expert);
    if (!is_right || slot_of(guess.expert) != guess.slot) return false;
    reader_.confirm(guess.slot);
    stats_.foreseen += 1;
    return true;
  });
  drop_guesses();
}

void DiskCache::drop_guesses() {
  for (const Guess& guess : guesses_) {
    if (table_.find(guessed_layer_, guess.expert) != guess.slot) continue;
    table_[guess.slot].held = uses_[guess.slot].fresh = false;
    if (table_[guess.slot].reading) evict(guess.slot);
  }
  guesses_.clear();
}

void DiskCache::guess(int layer, std::span<const Route> routes) {
  const auto is_missing = [&](int expert) {
    return table_.find(layer, expert) == kNone && !is_in_front(layer, expert);
  };
  const double read_seconds = reader_.seconds_per_byte() * static_cast<double>(memory_.slot_bytes());
  const auto experts = prefetcher_.guess({layer, static_cast<int>(ranges_[layer].size()), routes, skip_below_,
                                          is_missing, prefetcher_.idle_reads(layer_misses_, read_seconds)},
                                         forecast_);
  guessed_layer_ = layer;
  // A guess may not take a slot that the layer in progress is waiting for.
  if (std::ranges::any_of(wanted_, [&](int expert) { return slot_of(expert) == kNone; })) return;
  for (const int expert : experts) {
    if (const int slot = load(layer, expert, true); slot != kNone) guesses_.push_back({expert, slot});
  }
}

DevicePtr<const std::byte> DiskCache::lend(int layer, int expert) {
  const int slot = table_.find(layer, expert);
  if (slot == kNone || table_[slot].reading) return {};
  uses_[slot].given_in = request_count_;
  return memory_.at(slot);
}

void DiskCache::start_reads() {
  int ahead = 0;
  for (const int expert : wanted_) {
    if (slot_of(expert) == kNone && (ahead >= kMostReadsAhead * wave_factor() || load(layer_, expert, false) == kNone))
      return;
    ahead += uses_[slot_of(expert)].fresh ? 1 : 0;
  }
}

int DiskCache::load(int layer, int expert, bool guess) {
  const int slot = table_.victim();
  if (slot == kNone) return kNone;
  await_last_use(slot);
  reader_.start(slot, ranges_[layer][expert], backend_.host_address(memory_.at(slot)), guess);
  SlotTable::Slot& filled = table_.assign(slot, layer, expert, forecast_);
  filled.held = filled.reading = true;
  uses_[slot] = {.fresh = true};
  reading_ += 1;
  return slot;
}

// The kernels of earlier requests have ended, since later routes have been viewed. Their uploads need not have.
void DiskCache::await_last_use(int slot) {
  const uint64_t given_in = uses_[slot].given_in;
  if (given_in == request_count_) backend_.wait();
  if (behind_.uploads == nullptr || given_in == 0 || given_in < uploads_finished_in_) return;
  behind_.uploads->finish();
  uploads_finished_in_ = request_count_;
}

// A slot that is being filled stays out of use until the reader lets go of it.
void DiskCache::evict(int slot) {
  if (table_[slot].reading) reader_.abandon(slot);
  table_.evict(slot);
  uses_[slot].fresh = false;
}

void DiskCache::collect(bool wait) {
  reader_.collect(landings_, wait);
  std::exception_ptr needed_failure;
  for (const auto& [slot, failure] : landings_) {
    table_[slot].reading = false;
    reading_ -= 1;
    if (!failure) continue;
    if (table_[slot].layer == layer_ && std::ranges::count(wanted_, table_[slot].expert) > 0) needed_failure = failure;
    evict(slot);
  }
  if (needed_failure) std::rethrow_exception(needed_failure);
}

bool DiskCache::awaits_any_of_first(size_t count) {
  return std::ranges::any_of(std::span(wanted_).first(std::min(count, wanted_.size())),
                             [&](int expert) { return slot_of(expert) != kNone && table_[slot_of(expert)].reading; });
}

void DiskCache::release_wave() {
  for (const ExpertWeights& given : wave_) {
    table_[slot_of(given.expert)].held = false;
    uses_[slot_of(given.expert)] = {.given_in = request_count_};
  }
  wave_.clear();
}

ExpertWave DiskCache::next_wave(bool in_order) {
  release_wave();
  // Half of the slots are left to fill while a prompt's wave is worked on.
  const size_t most = in_order ? std::clamp(slots() / 2, 1, kLargestOrderedWave * wave_factor()) : wanted_.size();
  if (!wanted_.empty() && reading_ > 0) backend_.submit();
  for (bool wait = false; !wanted_.empty() && wave_.empty(); wait = reading_ > 0) {
    const Stopwatch waiting;
    collect(wait);
    // Each wave costs a GPU several kernels, so it waits for a full one.
    for (; in_order && wave_factor() > 1 && awaits_any_of_first(most); wait = true) collect(true);
    if (wait) {
      layer_wait_seconds_ += waiting.seconds();
      stats_.wait_seconds += waiting.seconds();
    }
    for (auto next = wanted_.begin(); next != wanted_.end() && wave_.size() < most;) {
      const int slot = slot_of(*next);
      if (slot != kNone && !table_[slot].reading) {
        wave_.push_back({*next, memory_.at(slot)});
        next = wanted_.erase(next);
      } else if (in_order) {
        break;
      } else {
        ++next;
      }
    }
    start_reads();
    if (wave_.empty() && reading_ == 0 && slot_of(wanted_.front()) == kNone) make_room_for_first();
    since_last_wave_ = {};
  }
  return {wave_};
}

// Every slot is held for later: by a guess, or by a hit whose turn has not come.
void DiskCache::make_room_for_first() {
  if (!guesses_.empty()) return drop_guesses();
  evict(slot_of(*std::find_if(wanted_.rbegin(), wanted_.rend(), [&](int expert) { return slot_of(expert) != kNone; })));
}

}  // namespace coppice
