#pragma once

#include "experts/expert_reader.h"
#include "experts/expert_stats.h"
#include "experts/expert_uploader.h"
#include "experts/look_ahead.h"
#include "experts/slot_memory.h"
#include "experts/use_forecast.h"

namespace coppice {

struct StreamingOptions {
  uint64_t memory = 0;                     // For all that the backend holds. The slots get what the rest leaves.
  float skip_below = 0;                    // Lossy: outside prompts, a miss that no row weighs this much is left out.
  SlotMemory::Spare spare = spare_memory;  // Ignored on a GPU with memory of its own,
  uint64_t host_bytes = 0;  // whose experts are kept in this much of the host's memory once they have been read.
};

// One pool of slots for the experts of all layers. A layer requests its experts, and takes them in waves as they
// arrive. The expert that is expected to be needed last is evicted first, and the slots give way to any other
// allocation in the backend.
class ExpertCache {
 public:
  ExpertCache(Backend& backend, ExpertReader::Read read, const StreamingOptions& options);
  ExpertCache(const ExpertCache&) = delete;
  ExpertCache& operator=(const ExpertCache&) = delete;
  ~ExpertCache();

  // Before the first pass, in the order that passes visit them. Returns the layer's number here.
  int add_layer(std::span<const ExpertRange> experts, size_t slot_bytes, int active);

  // Takes up whatever memory has come free. It also clears up after a pass that threw.
  void begin_pass();
  // Starts reading the missing experts of these routes, [rows][active], which must have just been viewed.
  // Drafted rows count as uses only once accepted.
  void request(int layer, std::span<const Route> routes, bool is_prompt);
  // Starts on the likeliest experts that the next layer lacks, as far as the disk would otherwise be idle.
  void guess(int layer, std::span<const Route> routes);
  // Waits for more of the requested experts, and lets go of the last wave. Empty once all have been given. A wave is in
  // ascending order, and with `in_order` so are the waves. Throws what a read threw.
  std::span<const ExpertWeights> next_wave(bool in_order);
  // These rows of the last pass, after its first, have joined the text.
  void accept(std::span<const int> rows);
  void forget_uses() { forecast_.forget(); }

  ExpertStats stats() const;
  int slots() const { return memory_.count(); }
  int64_t lendable_bytes() const;  // To a prompt, which needs few slots.

 private:
  static constexpr int kNone = -1;

  struct Slot {
    int layer = kNone;  // Whose expert it holds, or is being filled with.
    int expert = 0;
    bool reading = false;
    bool held = false;                // Requested and not yet let go, or guessed and not yet judged.
    bool fresh = false;               // Read ahead of its turn, which has yet to come.
    uint64_t given_in = 0;            // The last request that used it.
    float wait = INFINITY;            // Until its expert is needed, as forecast at the last request.
    ExpertUploader::Upload upload{};  // If it was filled from the host's memory, which the host does not wait for.
    size_t unsent = 0;                // The last bytes of a guess, which are uploaded only if it proves right.
  };
  struct LayerExperts {
    std::vector<ExpertRange> ranges;
    std::vector<int> slots;
    size_t active;
    std::vector<Route> drafted;
  };
  struct Guess {
    int expert;
    int slot;
  };

  int& slot_of(int layer, int expert) { return layers_[layer].slots[expert]; }
  void weigh(int layer, std::span<const Route> routes);
  void count_uses(int layer, std::span<const Route> routes, bool is_prompt);
  void rank_guesses(LookAhead::Source source, float least_weight, size_t most);
  void judge_guesses(int layer);
  void drop_guesses();
  void forecast_waits();
  void start_reads();
  int load(int layer, int expert, bool guess, double share = 1);
  void confirm(int slot);
  void evict(int slot);
  void collect(bool wait);
  bool awaits_any_of_first(size_t count);
  void release_wave();
  void follow_uploads();
  double seconds_per_byte() const;
  void make_room_for_first();
  void fit(uint64_t more, bool may_grow);

  Backend& backend_;
  bool on_gpu_;
  uint64_t request_count_ = 0;
  float skip_below_;
  std::vector<LayerExperts> layers_;
  size_t slot_bytes_ = 0;
  int fewest_slots_ = 0;
  int expert_count_ = 0;
  UseForecast forecast_;
  LookAhead look_ahead_;
  ExpertStats stats_;

  // The layer in progress.
  int layer_ = 0;
  std::vector<float> weights_;  // By expert: its largest weight, or negative if no row uses it.
  std::vector<int> wanted_;     // Ascending, and not yet given.
  std::vector<ExpertWeights> wave_;
  int layer_misses_ = 0;
  Stopwatch since_request_;
  Stopwatch since_last_wave_;
  double upload_wait_seconds_ = 0;  // Of that time, what the GPU should spend waiting for the wave.
  double layer_wait_seconds_ = 0;
  int guessed_layer_ = kNone;
  std::array<std::vector<int>, LookAhead::kSources> guessed_;  // Likeliest first,
  std::vector<Guess> guesses_;                                 // and those of them that are being read.

  std::vector<Slot> slots_;
  int reading_ = 0;
  bool resizing_ = false;
  std::vector<ExpertReader::Landing> landings_;
  SlotMemory memory_;
  std::unique_ptr<ExpertUploader> uploader_;  // Unless memory is unified.
  ExpertReader reader_;                       // Last, so that its threads end before their memory does.
};

}  // namespace coppice
