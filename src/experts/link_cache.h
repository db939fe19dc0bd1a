#pragma once

#include "experts/disk_cache.h"
#include "experts/link.h"

namespace coppice {

// A cache in a GPU's own memory. Behind it stands a DiskCache in RAM. A missed expert goes over the link or runs on the
// host, whichever is sooner, and both work at once.
class LinkCache final : public ExpertCache {
 public:
  LinkCache(Backend& gpu, ExpertReader::Read read, const StreamingOptions& options);
  LinkCache(const LinkCache&) = delete;
  LinkCache& operator=(const LinkCache&) = delete;
  ~LinkCache() override;

  int add_layer(std::span<const ExpertRange> experts, size_t slot_bytes, int active) override;
  void finish_loading() override { ram_.begin_pass(); }  // Pinning takes seconds.
  void begin_pass() override;
  void request(int layer, std::span<const Route> routes, bool is_prompt) override;
  void guess(int layer, std::span<const Route> routes) override;
  ExpertWave next_wave(bool in_order) override;
  void accept(std::span<const int> rows) override { ram_.accept(rows); }
  void forget_uses() override { ram_.forget_uses(); }

  Backend* host() const override;
  ExpertStats stats() const override;
  int slots() const override { return memory_.count(); }
  int64_t lendable_bytes() const override { return memory_.lendable_bytes(); }

 private:
  static constexpr int kNone = SlotTable::kNone;

  struct SlotUse {
    Link::Upload upload{};
    bool is_guess = false;  // That has yet to be used.
    Fence last_use = 0;     // If a kernel of the request in progress may still read it.
  };

  bool has_more_misses() const { return !arrived_.empty() || ram_.has_more_waves(); }
  void retire_wave();
  void let_go(std::vector<int>& slots);
  void leave_some_to_host();
  void upload_arrived();
  void upload_guesses();
  void admit_for_later();
  void upload(int layer, const ExpertWeights& expert, int slot);
  void add_hits(bool in_order);
  void fit(uint64_t more, bool may_grow);

  Backend& gpu_;
  Backend& host_;
  std::vector<size_t> layer_experts_;   // By layer: how many it has,
  std::vector<uint64_t> expert_bytes_;  // and the size of each.
  SlotTable table_;
  std::vector<SlotUse> uses_;
  bool resizing_ = false;
  SlotMemory memory_;
  DiskCache ram_;
  Link link_;  // After both memories, so that uploads end before they do.
  Prefetcher prefetcher_;
  ExpertStats stats_;
  double host_seconds_ = 0;   // For an expert.
  double layer_seconds_ = 0;  // From one request to the next.
  Stopwatch since_request_;

  // The layer in progress.
  int layer_ = 0;
  bool is_in_layer_ = false;
  std::vector<float> weights_;
  std::vector<int> hits_;                // Ascending, and not yet given.
  std::vector<ExpertWeights> arrived_;   // Misses that are in RAM, and have yet to be placed,
  std::vector<ExpertWeights> for_host_;  // those that are to run there,
  std::optional<Stopwatch> host_wave_;   // and since when they have.
  int guessed_layer_ = 0;
  std::vector<int> guesses_;  // Likeliest first. They follow the uploads of this layer.
  std::vector<ExpertWeights> wave_;
  std::vector<int> given_;    // The slots of that wave,
  std::vector<int> lagging_;  // and of the one before, which may still be running.
};

}  // namespace coppice
