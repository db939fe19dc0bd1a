#include "backend/cuda/kernel.cuh"

namespace coppice::cuda {
namespace {

constexpr int kRun = 128;  // Logits under one peak. A row's scans skip the runs whose peak is too low.
constexpr int kSlice = 4096;
constexpr int kAdjustThreads = 256;
constexpr int kDrawThreads = 1024;
constexpr int kDrawWarps = kDrawThreads / kWarp;
constexpr int kDigits = 256;
constexpr float kNoiseRange = 26.1F;
constexpr float kWholeWeight = 0x1p40F;  // Weights are summed as integers, so that their order cannot matter.

using Weight = unsigned long long;

struct Sampling {
  const float* logits;
  const Draw* rows;
  const LogitEdit* edits;
  const uint32_t* masks;
  float* adjusted;  // [rows][runs * kRun]
  float* peaks;     // [rows][runs]
  Drawn* drawn;
  int stride;
  int runs;
};

__global__ void __launch_bounds__(kAdjustThreads) adjust_kernel(const Sampling all) {
  __shared__ float slice[kSlice];
  await_earlier_kernels();
  const size_t row = blockIdx.y;
  const Draw draw = all.rows[row];
  const int first = blockIdx.x * kSlice;
  const float* logits = all.logits + row * all.stride;
  for (int i = threadIdx.x; i < kSlice; i += kAdjustThreads)
    slice[i] = first + i < draw.vocab ? logits[first + i] : -INFINITY;
  for (const int2 range : {int2{draw.text_edits, draw.text_edits_end}, int2{draw.own_edits, draw.own_edits_end}}) {
    __syncthreads();
    for (int i = range.x + threadIdx.x; i < range.y; i += kAdjustThreads) {
      const LogitEdit edit = all.edits[i];
      if (edit.token < first || edit.token >= first + kSlice) continue;
      const float logit = logits[edit.token];
      const float penalty = edit.repeated != 0 ? draw.repetition_penalty : 1;
      slice[edit.token - first] = (logit > 0 ? logit / penalty : logit * penalty) - edit.lowered;
    }
  }
  __syncthreads();
  for (int run = warp_index(); run < kSlice / kRun; run += kAdjustThreads / kWarp) {
    float peak = -INFINITY;
    for (int i = run * kRun + lane_index(); i < (run + 1) * kRun; i += kWarp) {
      const int token = first + i;
      const bool is_banned =
          draw.mask >= 0 && token < draw.vocab && (all.masks[draw.mask + token / 32] >> token % 32 & 1) == 0;
      const float logit = is_banned || isnan(slice[i]) ? -INFINITY : slice[i];
      all.adjusted[row * all.runs * kRun + token] = logit;
      peak = fmaxf(peak, logit);
    }
    peak = lane_max(peak);
    if (lane_index() == 0) all.peaks[row * all.runs + first / kRun + run] = peak;
  }
}

__device__ float gumbel_noise(uint64_t key, int token) {
  uint64_t hash = key + (token + 1ULL) * 0x9E3779B97F4A7C15ULL;  // As hash_append.
  hash = (hash ^ hash >> 33) * 0xFF51AFD7ED558CCDULL;
  hash = (hash ^ hash >> 33) * 0xC4CEB9FE1A85EC53ULL;
  const auto bits = static_cast<uint32_t>((hash ^ hash >> 33) >> 32);
  // A float keeps its precision only near 0, so each half of the range is measured from its own end.
  const float log_u = bits >> 31 == 0 ? log1pf(-(bits + 0.5F) * 0x1p-32F) : logf((~bits + 0.5F) * 0x1p-32F);
  return -logf(-log_u);
}

struct ScanMemory {
  Weight weights[kDigits];
  Weight bests[Drawn::kCount][kDrawWarps];
  float warp_peaks[kDrawWarps];
  Weight left;
  uint32_t prefix;
};
__shared__ ScanMemory scan_memory;

// One row, worked on by a whole thread block.
class RowScan {
 public:
  __device__ explicit RowScan(const Sampling& all)
      : logits_(all.adjusted + static_cast<size_t>(blockIdx.x) * all.runs * kRun),
        peaks_(all.peaks + static_cast<size_t>(blockIdx.x) * all.runs),
        runs_(all.runs) {}

  // Calls visit(index, value) for each finite logit, or peak, of at least `lowest`.
  template <class Visit>
  __device__ void scan(bool of_peaks, float lowest, const Visit& visit) const {
    for (int base = 0; base < runs_; base += kDrawThreads) {
      const int run = base + lane_index() * kDrawWarps + warp_index();
      const float peak = run < runs_ ? peaks_[run] : -INFINITY;
      const bool counts = peak >= lowest && peak > -INFINITY;
      if (of_peaks && counts) visit(run, peak);
      for (unsigned lanes = __ballot_sync(kAllLanes, counts && !of_peaks); lanes != 0;) {
        constexpr int kAtOnce = 4;
        int tokens[kAtOnce];
        float4 fours[kAtOnce];
        COPPICE_UNROLL
        for (int i = 0; i < kAtOnce; ++i, lanes &= lanes - 1) {
          tokens[i] =
              lanes != 0 ? (base + lowest_bit(lanes) * kDrawWarps + warp_index()) * kRun + 4 * lane_index() : -1;
          fours[i] = *reinterpret_cast<const float4*>(logits_ + max(tokens[i], 0));
        }
        COPPICE_UNROLL
        for (int i = 0; i < kAtOnce; ++i) {
          if (tokens[i] < 0) break;
          const float values[] = {fours[i].x, fours[i].y, fours[i].z, fours[i].w};
          COPPICE_UNROLL
          for (int j = 0; j < 4; ++j) {
            if (values[j] >= lowest && values[j] > -INFINITY) visit(tokens[i] + j, values[j]);
          }
        }
      }
    }
  }

  // The highest value such that those from it up weigh `count`, or else `share` of all from `lowest` up. A byte of it
  // is found in each round. It is `lowest` if all together weigh less.
  __device__ __noinline__ float threshold(bool of_peaks, float lowest, int count, float share, float largest,
                                          float temperature) const {
    uint32_t prefix = 0;
    for (int shift = 24; shift >= 0; shift -= 8) {
      __syncthreads();
      if (threadIdx.x < kDigits) scan_memory.weights[threadIdx.x] = 0;
      __syncthreads();
      int digit = 0;
      Weight sum = 0;
      // Counts fit the low word, which shared memory adds to in one step rather than by trial.
      const auto add = [&] {
        if (count > 0) atomicAdd(reinterpret_cast<uint32_t*>(&scan_memory.weights[digit]), static_cast<uint32_t>(sum));
        if (count <= 0) atomicAdd(&scan_memory.weights[digit], sum);
      };
      scan(of_peaks, shift == 24 ? lowest : fmaxf(lowest, unordered(prefix)), [&](int /*index*/, float value) {
        const uint32_t own = (ordered(value) - prefix) >> shift;
        if (own >= kDigits) return;
        if (own != digit && sum > 0) add(), sum = 0;
        digit = own;
        sum += count > 0 ? 1 : static_cast<Weight>(expf((value - largest) / temperature) * kWholeWeight);
      });
      if (sum > 0) add();
      __syncthreads();
      if (warp_index() == 0) choose_digit(shift == 24, count, share);
      __syncthreads();
      if (scan_memory.prefix == kDigits) return lowest;
      prefix |= scan_memory.prefix << shift;
    }
    return unordered(prefix);
  }

  // The best of what each thread found best, by score(token, logit). Of equals, the lowest token wins.
  template <class Score>
  __device__ void rank(float lowest, const Score& score, Drawn::Entry* out) const {
    Weight best = 0;
    scan(false, lowest, [&](int token, float logit) {
      best = max(best, static_cast<Weight>(ordered(score(token, logit))) << 32 | static_cast<uint32_t>(~token));
    });
    // Each warp ranks its own, and then the first ranks theirs.
    const auto take_best = [](Weight* own, int count) {
      Weight top = 0;
      for (int i = 0; i < count; ++i) top = max(top, own[i]);
      const uint32_t high = __reduce_max_sync(kAllLanes, static_cast<uint32_t>(top >> 32));
      top = Weight{high} << 32 | __reduce_max_sync(kAllLanes, top >> 32 == high ? static_cast<uint32_t>(top) : 0);
      for (int i = 0; i < count; ++i) own[i] = own[i] == top ? 0 : own[i];
      return top;
    };
    __syncthreads();
    for (int place = 0; place < Drawn::kCount; ++place) {
      const Weight top = take_best(&best, 1);
      if (lane_index() == 0) scan_memory.bests[place][warp_index()] = top;
    }
    __syncthreads();
    if (warp_index() != 0) return;
    Weight of_warp[Drawn::kCount];
    for (int place = 0; place < Drawn::kCount; ++place) of_warp[place] = scan_memory.bests[place][lane_index()];
    for (int place = 0; place < Drawn::kCount; ++place) {
      const Weight top = take_best(of_warp, Drawn::kCount);
      if (lane_index() == 0) out[place] = {static_cast<TokenId>(~top), top == 0 ? -INFINITY : unordered(top >> 32)};
    }
  }

  // Gives each lane the highest logit in the runs of one warp.
  __device__ float warp_peak() const {
    float best = -INFINITY;
    scan(true, -INFINITY, [&](int /*run*/, float peak) { best = fmaxf(best, peak); });
    best = lane_max(best);
    if (lane_index() == 0) scan_memory.warp_peaks[warp_index()] = best;
    __syncthreads();
    return scan_memory.warp_peaks[lane_index()];
  }

 private:
  // By one warp, each lane of which has eight digits, the highest first.
  __device__ void choose_digit(bool is_first, int count, float share) const {
    constexpr int kEach = kDigits / kWarp;
    const int top = kDigits - 1 - lane_index() * kEach;
    Weight own = 0;
    for (int i = 0; i < kEach; ++i) own += scan_memory.weights[top - i];
    const Weight through = lane_sum_through(own);
    const Weight total = __shfl_sync(kAllLanes, through, kWarp - 1);
    const Weight wanted = !is_first   ? scan_memory.left
                          : count > 0 ? count
                                      : max(static_cast<Weight>(static_cast<double>(total) * share), Weight{1});
    __syncwarp();
    if (lane_index() == 0 && total < wanted) scan_memory.prefix = kDigits;
    if (through < wanted || through - own >= wanted) return;
    Weight left = wanted - (through - own);
    int digit = top;
    for (; scan_memory.weights[digit] < left; --digit) left -= scan_memory.weights[digit];
    scan_memory.left = left;
    scan_memory.prefix = digit;
  }

  const float* logits_;
  const float* peaks_;
  int runs_;
};

__global__ void __launch_bounds__(kDrawThreads) draw_kernel(const Sampling all) {
  await_earlier_kernels();
  const Draw draw = all.rows[blockIdx.x];
  const RowScan row(all);
  Drawn& drawn = all.drawn[blockIdx.x];
  // So many logits are at least as high as that many peaks are.
  const float peak = row.warp_peak();
  int higher = 0;
  for (const float other : scan_memory.warp_peaks) higher += other > peak ? 1 : 0;
  const float floor = -lane_max(higher < Drawn::kCount ? -peak : -INFINITY);
  row.rank(
      floor, [](int /*token*/, float logit) { return logit; }, drawn.likeliest);
  const float temperature = draw.temperature;
  if (temperature == 0) {
    __syncthreads();
    if (threadIdx.x < Drawn::kCount) drawn.winners[threadIdx.x] = drawn.likeliest[threadIdx.x];
    return;
  }
  const float largest = lane_max(peak);
  float lowest = largest - kNoiseRange * temperature;
  if (draw.top_k > 0)
    lowest = row.threshold(false, row.threshold(true, lowest, draw.top_k, 0, 0, 0), draw.top_k, 0, 0, 0);
  if (draw.top_p < 1) lowest = row.threshold(false, lowest, 0, draw.top_p, largest, temperature);
  if (draw.min_p > 0) lowest = fmaxf(lowest, largest + temperature * logf(draw.min_p));
  row.rank(
      lowest,
      [&](int token, float logit) { return logit - largest + temperature * gumbel_noise(draw.noise_key, token); },
      drawn.winners);
}

}  // namespace

void draw(Context& context, const DrawArrays& arrays) {
  const int slices = (arrays.stride + kSlice - 1) / kSlice;
  const int runs = slices * (kSlice / kRun);
  const size_t all_runs = static_cast<size_t>(arrays.rows) * runs;
  auto* adjusted = reinterpret_cast<float*>(context.scratch(Scratch::kAdjusted, all_runs * (kRun + 1) * sizeof(float)));
  const Sampling all{arrays.logits, arrays.draws,  arrays.edits, arrays.masks, adjusted, adjusted + all_runs * kRun,
                     arrays.drawn,  arrays.stride, runs};
  context.queue().launch(adjust_kernel, dim3(slices, arrays.rows), kAdjustThreads, all);
  context.queue().launch(draw_kernel, arrays.rows, kDrawThreads, all);
}

}  // namespace coppice::cuda
