#pragma once

#include <span>

#include "backend/cuda/queue.h"
#include "backend/device_sampler.h"
#include "backend/operations.h"

// What the .cu files offer: each function queues the kernels of the Backend method of its name.
namespace coppice::cuda {

// The kernels check these against their own sizes when they are compiled. A plan refuses a model that exceeds one.
constexpr Extents kLimits{.columns = 32768,
                          .head_dim = 512,
                          .delta_key_dim = 128,
                          .delta_value_dim = 256,
                          .experts = 4096,
                          .active_experts = 32};
// These bound scratch.
constexpr int kMostRoutesAtOnce = 16384;
constexpr size_t kMostPartialBytes = 64 << 20;  // Of attention over spans.
constexpr size_t kMostBareSumBytes = 32 << 20;  // Of products that wait for their outputs to be rotated.

// An operation may use each of these until it returns.
enum class Scratch : uint8_t {
  kInputs,
  kPartials,
  kHidden,
  kGroups,
  kExpertTable,
  kDraws,
  kAdjusted,
  kSelected,
  kCount
};

class Context {
 public:
  virtual ~Context() = default;

  virtual Queue& queue() = 0;
  int multiprocessors() const { return card().multiprocessors; }
  int shared_bytes() const { return card().shared_bytes; }
  bool has_warpgroups() const { return card().has_warpgroups; }
  virtual const Card& card() const = 0;
  virtual void await_uploads() = 0;                             // Those that Uploads::follow has named.
  virtual std::byte* scratch(Scratch which, size_t bytes) = 0;  // Growing discards the contents.
};

// Shows whether the driver takes this build's code for the current card, and which of it.
cudaError_t load_a_kernel(cudaFuncAttributes& attributes);

// Either side may be pinned host memory.
void copy_bytes(Queue& queue, const void* from, size_t bytes, void* to, bool is_fence = false);
void clear_words(Queue& queue, void* words, size_t count);
void embed(Queue& queue, const Matrix& table, const TokenId* tokens, int rows, float scale, float* out);
void copy_rows(Queue& queue, const Matrix& from, std::span<const RowMove> moves, std::byte* to);  // Pinned moves.
void sum_rows(Queue& queue, std::span<const RowSum> sums);
void map_rows(Queue& queue, const RowMap& map);
void route(Queue& queue, const Routing& routing);

void project(Context& context, const Input& input, std::span<const Projection> projections);
void project_gated(Context& context, const Input& input, const Matrix& gate, const Matrix& up, Activation activation,
                   float* out);

// Where experts lie: one after another from `first`, or else as `table` says, in which those to leave out are null.
// Only with a table are results added to what is there.
struct ExpertPlaces {
  const std::byte* first;
  const std::byte* const* table;
  size_t stride;
  int64_t count;
};
void apply_experts(Context& context, const ExpertPass& pass, const ExpertPlaces& places);

struct DrawArrays {
  const float* logits;
  int rows;
  int stride;
  const Draw* draws;
  const LogitEdit* edits;
  const uint32_t* masks;
  Drawn* drawn;
};
void draw(Context& context, const DrawArrays& arrays);

void select_best(Queue& queue, const SplitRows& rows, int count, Selected* out);
// The places and the results may be in pinned memory.
void gather(Queue& queue, const float* values, std::span<const int32_t> places, float* out);

size_t kv_page_bytes(const KvShape& shape);
void rope_cos_sin(Queue& queue, const float* frequencies, int pairs, const RowPlace* places, int rows, float* cos_sin);
void attend(Context& context, const Attention& attention);
// A path has a bit for each of its nodes.
void compact_kv(Queue& queue, const KvPages& cache, int base, uint64_t path);

size_t delta_state_bytes(const DeltaNetShape& shape);
void convolve(Queue& queue, const Convolution& convolution);
void delta_block(Context& context, const Convolution* convolution, const DeltaNet& net, const Projection* projection);
void advance_delta_nets(Queue& queue, std::span<const DeltaNet> nets, uint64_t path);

}  // namespace coppice::cuda
