#include "experts/link_cache.h"

#include <algorithm>
#include <utility>

#include "base/finally.h"

namespace coppice {
namespace {

constexpr size_t kMostGuesses = 4;
constexpr double kTimeMemory = 0.9;
constexpr double kIdleHostDecay = 0.99;  // So that a host which once seemed slow is tried again.

}  // namespace

LinkCache::LinkCache(Backend& gpu, ExpertReader::Read read, const StreamingOptions& options)
    : gpu_(gpu),
      host_(*options.host),
      memory_(gpu, options.memory, {}),
      ram_(host_, std::move(read), {options.host_bytes, options.skip_below, {}}, {&table_, gpu.uploads()}),
      link_(gpu, host_) {
  gpu_.before_allocating([this](size_t bytes) { fit(bytes, false); });
}

LinkCache::~LinkCache() { gpu_.before_allocating({}); }

Backend* LinkCache::host() const {
  return gpu_.device().exact_experts && host_.device().exact_experts ? &host_ : nullptr;
}

int LinkCache::add_layer(std::span<const ExpertRange> experts, size_t slot_bytes, int active) {
  expert_bytes_.push_back(slot_bytes);
  table_.add_layer(experts.size());
  memory_.add_layer(slot_bytes, active, static_cast<int>(experts.size()));
  layer_experts_.push_back(experts.size());
  return ram_.add_layer(experts, slot_bytes, active);
}

void LinkCache::begin_pass() {
  for (const int expert : hits_) given_.push_back(table_.find(layer_, expert));
  let_go(given_);
  let_go(lagging_);
  hits_.clear();
  arrived_.clear();
  for_host_.clear();
  guesses_.clear();
  host_wave_.reset();
  is_in_layer_ = false;
  ram_.begin_pass();
  fit(0, true);
}

// Inside a layer any slot may be in use, so the little that is allocated there is made up for at the next request.
void LinkCache::fit(uint64_t more, bool may_grow) {
  if (resizing_ || is_in_layer_ || (table_.size() == 0 && !may_grow)) return;
  const int count = memory_.fitting(more);
  if (count == table_.size() || (count > table_.size() && !may_grow)) return;
  for (int slot = count; slot < table_.size(); ++slot) table_.evict(slot);
  link_.finish();
  resizing_ = true;
  const Finally done([&] {
    resizing_ = false;
    table_.resize(memory_.count());
    uses_.resize(memory_.count());
  });
  memory_.resize(count);
}

ExpertStats LinkCache::stats() const {
  ExpertStats stats = ram_.stats();
  stats.misses += std::exchange(stats.hits, 0);
  stats.bytes_read += link_.bytes_started();
  stats.disk_seconds += link_.seconds_for(link_.bytes_started());
  return stats + stats_;
}

void LinkCache::request(int layer, std::span<const Route> routes, bool is_prompt) {
  if (layer == layer_ + 1 && !is_prompt)
    layer_seconds_ = std::lerp(since_request_.seconds(), layer_seconds_, kTimeMemory);
  since_request_ = {};
  fit(0, false);
  layer_ = layer;
  is_in_layer_ = true;
  weights_.resize(layer_experts_[layer]);
  weigh_experts(routes, weights_);
  prefetcher_.judge(layer, weights_);
  guesses_.clear();
  const auto is_missing = [&](const Route& route) { return table_.find(layer, route.expert) == kNone; };
  // If there are misses, some slots must be left for them to pass through.
  const size_t most_hits = std::ranges::any_of(routes, is_missing) ? slots() - ceil_div(slots(), 4) : slots();
  for (int expert = 0; expert < std::ssize(weights_); ++expert) {
    const int slot = table_.find(layer, expert);
    if (weights_[expert] < 0 || slot == kNone) continue;
    if (hits_.size() == most_hits) {
      table_.evict(slot);
      continue;
    }
    table_[slot].held = true;
    hits_.push_back(expert);
    const bool was_guessed = std::exchange(uses_[slot].is_guess, false) && layer == guessed_layer_;
    ++(was_guessed ? stats_.misses : stats_.hits);
    stats_.foreseen += was_guessed ? 1 : 0;
  }
  ram_.request(layer, routes, is_prompt);
  table_.update_waits(ram_.forecast());
}

void LinkCache::guess(int layer, std::span<const Route> routes) {
  if (!ram_.holds_all()) ram_.guess(layer, routes);
  const auto is_missing = [&](int expert) { return table_.find(layer, expert) == kNone; };
  const auto experts = prefetcher_.guess(
      {layer, static_cast<int>(layer_experts_[layer]), routes, 0, is_missing, kMostGuesses}, ram_.forecast());
  guessed_layer_ = layer;
  guesses_.assign(experts.begin(), experts.end());
}

ExpertWave LinkCache::next_wave(bool in_order) {
  if (host_wave_) {
    const double seconds = std::exchange(host_wave_, std::nullopt)->seconds() / static_cast<double>(for_host_.size());
    host_seconds_ = std::lerp(seconds, host_seconds_, kTimeMemory);
    for_host_.clear();
  }
  wave_.clear();
  if (for_host_.empty()) {
    retire_wave();
    // The hits run while the disk is read, if their order is free.
    const bool hits_go_alone = !in_order && !hits_.empty() && ram_.awaits_disk();
    if (arrived_.empty() && !hits_go_alone) {
      if (ram_.awaits_disk()) gpu_.submit();
      const auto experts = ram_.next_wave(in_order).experts;
      arrived_.assign(experts.begin(), experts.end());
      if (!in_order && host() != nullptr) leave_some_to_host();
    }
    upload_arrived();
    if (!has_more_misses()) upload_guesses();
    admit_for_later();
    add_hits(in_order);
  }
  if (wave_.empty() && !for_host_.empty()) {
    gpu_.submit();
    stats_.on_host += for_host_.size();
    host_wave_.emplace();
    return {for_host_, true};
  }
  Link::Upload last;
  for (const int slot : given_) last = std::ranges::max(last, uses_[slot].upload, {}, &Link::Upload::ticket);
  if (!wave_.empty()) stats_.wait_seconds += link_.follow(last);
  std::ranges::sort(wave_, {}, &ExpertWeights::expert);
  is_in_layer_ = !wave_.empty();
  if (!is_in_layer_) let_go(lagging_);
  return {wave_};
}

// The last wave's slots stay held through one more, so that uploads into others run beside its kernels.
void LinkCache::retire_wave() {
  const Fence fence = !given_.empty() && has_more_misses() ? gpu_.fence() : 0;
  for (const int slot : given_) uses_[slot].last_use = fence;
  let_go(lagging_);
  std::swap(given_, lagging_);
}

void LinkCache::let_go(std::vector<int>& slots) {
  for (const int slot : slots) table_[slot].held = false;
  slots.clear();
}

// The experts that will be needed again soonest take the link, since they then stay on the GPU.
void LinkCache::leave_some_to_host() {
  if (arrived_.empty()) return;
  std::ranges::sort(arrived_, {},
                    [&](const ExpertWeights& missed) { return ram_.forecast().wait(layer_, missed.expert); });
  const int uploads = misses_to_upload(static_cast<int>(arrived_.size()), link_.backlog_seconds(),
                                       link_.seconds_for(expert_bytes_[layer_]), host_seconds_);
  for_host_.assign(arrived_.begin() + uploads, arrived_.end());
  arrived_.resize(uploads);
  if (for_host_.empty()) host_seconds_ *= kIdleHostDecay;
}

void LinkCache::upload_arrived() {
  auto next = arrived_.begin();
  for (; next != arrived_.end(); ++next) {
    if (table_.victim() == kNone && wave_.empty()) let_go(lagging_);
    const int slot = table_.victim();
    if (slot == kNone) break;
    upload(layer_, *next, slot);
    table_[slot].held = true;
    given_.push_back(slot);
    wave_.push_back({next->expert, memory_.at(slot)});
  }
  arrived_.erase(arrived_.begin(), next);
}

// An upload cannot be overtaken, so only those start that should end before the next layer asks.
void LinkCache::upload_guesses() {
  const double seconds = link_.seconds_for(expert_bytes_[guessed_layer_]);
  for (const int expert : guesses_) {
    const int slot = table_.victim();
    if (slot == kNone || since_request_.seconds() + link_.backlog_seconds() + seconds > layer_seconds_) break;
    const DevicePtr<const std::byte> start = ram_.lend(guessed_layer_, expert);
    if (!start) continue;
    upload(guessed_layer_, {expert, start}, slot);
    table_[slot].wait = 0;
    uses_[slot].is_guess = true;
  }
  guesses_.clear();
}

// An expert that runs on the host is uploaded all the same, if the link has time to spare before the next layer and the
// expert is worth a slot. Otherwise a slow link would leave the cache as it was.
void LinkCache::admit_for_later() {
  for (const ExpertWeights& missed : for_host_) {
    const int slot = link_.backlog_seconds() < layer_seconds_ / 2 ? table_.victim() : kNone;
    if (slot == kNone || table_[slot].wait <= ram_.forecast().wait(layer_, missed.expert)) break;
    upload(layer_, missed, slot);
  }
  std::ranges::sort(for_host_, {}, &ExpertWeights::expert);
}

void LinkCache::upload(int layer, const ExpertWeights& expert, int slot) {
  if (const Fence fence = std::exchange(uses_[slot].last_use, 0); fence != 0) gpu_.wait_for(fence);
  table_.evict(slot);
  uses_[slot] = {link_.start({expert.start.address, expert_bytes_[layer]}, memory_.at(slot))};
  table_.assign(slot, layer, expert.expert, ram_.forecast());
}

void LinkCache::add_hits(bool in_order) {
  const bool some_must_wait = in_order && has_more_misses();
  const auto end = some_must_wait ? std::ranges::lower_bound(hits_, wave_.back().expert) : hits_.end();
  for (const int expert : std::span(hits_.begin(), end)) {
    given_.push_back(table_.find(layer_, expert));
    wave_.push_back({expert, memory_.at(given_.back())});
  }
  hits_.erase(hits_.begin(), end);
}

}  // namespace coppice
