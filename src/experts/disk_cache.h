#pragma once

#include "experts/expert_cache.h"
#include "experts/prefetcher.h"
#include "experts/slot_table.h"

namespace coppice {

// A cache whose slots the host can reach, so that experts are read from the disk straight into them.
class DiskCache final : public ExpertCache {
 public:
  // For a cache that stands behind another, on a GPU.
  struct Behind {
    const SlotTable* front = nullptr;  // The experts in this are not asked of it.
    Uploads* uploads = nullptr;        // They read its slots.
  };

  DiskCache(Backend& backend, ExpertReader::Read read, const StreamingOptions& options,
            Behind behind = {nullptr, nullptr});
  DiskCache(const DiskCache&) = delete;
  DiskCache& operator=(const DiskCache&) = delete;
  ~DiskCache() override;

  int add_layer(std::span<const ExpertRange> experts, size_t slot_bytes, int active) override;
  void begin_pass() override;
  void request(int layer, std::span<const Route> routes, bool is_prompt) override;
  void guess(int layer, std::span<const Route> routes) override;
  ExpertWave next_wave(bool in_order) override;
  void accept(std::span<const int> rows) override { forecast_.accept(rows); }
  void forget_uses() override { forecast_.forget(); }

  ExpertStats stats() const override;
  int slots() const override { return memory_.count(); }
  int64_t lendable_bytes() const override { return memory_.lendable_bytes(); }

  // For an upload that starts at once. Null unless the expert is here.
  DevicePtr<const std::byte> lend(int layer, int expert);
  const UseForecast& forecast() const { return forecast_; }
  bool holds_all() const { return memory_.holds_all(); }
  bool has_more_waves() const { return !wanted_.empty(); }
  bool awaits_disk() { return awaits_any_of_first(wanted_.size()); }

 private:
  static constexpr int kNone = SlotTable::kNone;

  struct SlotUse {
    bool fresh = false;     // Read ahead of its turn, which has yet to come.
    uint64_t given_in = 0;  // The last request that used it.
  };
  struct Guess {
    int expert;
    int slot;
  };

  int slot_of(int expert) const { return table_.find(layer_, expert); }  // In the layer in progress.
  bool is_in_front(int layer, int expert) const {
    return behind_.front != nullptr && behind_.front->find(layer, expert) != kNone;
  }
  int wave_factor() const;
  void confirm_guesses();
  void drop_guesses();
  void start_reads();
  int load(int layer, int expert, bool guess);
  void await_last_use(int slot);
  void evict(int slot);
  void collect(bool wait);
  bool awaits_any_of_first(size_t count);
  void release_wave();
  void make_room_for_first();
  void fit(uint64_t more, bool may_grow);

  Backend& backend_;
  Behind behind_;
  float skip_below_;
  std::vector<std::vector<ExpertRange>> ranges_;  // By layer.
  UseForecast forecast_;
  Prefetcher prefetcher_;
  ExpertStats stats_;
  uint64_t request_count_ = 0;
  uint64_t uploads_finished_in_ = 0;  // The request before which all had ended.

  // The layer in progress.
  int layer_ = 0;
  std::vector<float> weights_;  // From weigh_experts.
  std::vector<int> wanted_;     // Ascending, and not yet given.
  std::vector<ExpertWeights> wave_;
  int layer_misses_ = 0;
  Stopwatch since_request_;
  Stopwatch since_last_wave_;
  double layer_wait_seconds_ = 0;
  int guessed_layer_ = kNone;
  std::vector<Guess> guesses_;  // That are being read.

  SlotTable table_;
  std::vector<SlotUse> uses_;
  int reading_ = 0;
  bool resizing_ = false;
  std::vector<ExpertReader::Landing> landings_;
  SlotMemory memory_;
  ExpertReader reader_;  // Last, so that its threads end before their memory does.
};

}  // namespace coppice
