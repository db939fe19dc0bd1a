#pragma once

#include <limits>

#include "backend/buffer.h"
#include "backend/row_place.h"
#include "backend/shapes.h"
#include "format/matrix.h"

// The arguments of a backend's operations. Plain data, so that each instruction set's kernels can read them too.
namespace coppice {

constexpr float kLargestFloat = std::numeric_limits<float>::max();

struct Matrix {
  MatrixLayout layout;
  DevicePtr<const std::byte> tiles;
  DevicePtr<const float> bias;  // Optional.
  // Optional: 1 or -1 for each column. They multiply an input before its rotation, and a row that is looked up after.
  DevicePtr<const float> input_signs{};
  // Optional: 1 or -1 for each row of a quantised matrix that has a multiple of 32. Each run of 32 sums then goes
  // through the orthonormal Hadamard transform and is multiplied by them, before the bias is added.
  DevicePtr<const float> output_signs{};
};

struct RowMove {
  int32_t from;
  int32_t to;
};

// The rows that matrices are applied to. With `norm`, each is first RMS-normalised and multiplied by it.
// For a quantised matrix a row is then rotated as the matrix is, and rounded to int8 in blocks of 64 values.
// A block's largest magnitude becomes 127. For codes that fill a byte it is the largest sum of the magnitudes of
// columns 2i and 2i + 1: that costs half a bit, and lets a pair of products fit in the 16 bits that AVX2 has for it.
struct Input {
  DevicePtr<const float> values;  // [rows][cols]
  int rows = 0;
  DevicePtr<const float> norm{};
  float epsilon = 0;
};

struct Projection {
  const Matrix* matrix;
  DevicePtr<float> out;     // [rows][outputs]
  bool accumulate = false;  // Add to `out` rather than replace it.
  float scale = 1;
  float cap = 0;  // If set, a scaled result x becomes cap * tanh(x / cap).
  // If any are listed, a backend may leave out the other outputs. They are in the host's memory.
  const int32_t* wanted = nullptr;
  int wanted_count = 0;
};

// out = (out + input * scale * sigmoid(share)) * out_scale, where the input may be `out` itself.
struct RowSum {
  Input input;
  int width = 0;
  DevicePtr<float> out;
  bool accumulate = true;  // Otherwise `out` counts as 0.
  float scale = 1;
  DevicePtr<const float> shares{};     // Optional: one for each row.
  DevicePtr<const float> out_scale{};  // Optional: one number.
  int out_gap = 0;                     // Values that are left alone after each row of `out`.
};

// out = curve(clamp(value * scale + shift, low, high)) * factor, where `out` may be the values or the factors.
struct RowMap {
  DevicePtr<const float> values;  // [rows][width]
  int rows = 0;
  int width = 0;
  DevicePtr<float> out;
  float epsilon = 0;                // If set, each row first gets a mean of 0 and a variance of 1, as in LayerNorm.
  DevicePtr<const float> scales{};  // Optional, and then with shifts: one of each for each column.
  DevicePtr<const float> shifts{};
  float low = -kLargestFloat;
  float high = kLargestFloat;
  Curve curve = Curve::kNone;
  DevicePtr<const float> factors{};  // Optional: [rows][width]
};

// One layer's keys and values for one sequence. How a page is laid out is the backend's business.
struct KvPages {
  KvShape shape;
  // Slot s is in page s / kPageSlots. A page that lies before every row's window is never read.
  DevicePtr<const DevicePtr<std::byte>> table;
};

struct Attention {
  int rows = 0;
  int slots = 0;  // More than any slot that a row has or sees.
  int heads = 0;  // With none, the keys and values are only stored.
  float scale = 0;
  int rope_pairs = 0;  // Dimension i turns with dimension i + rope_pairs.
  DevicePtr<const RowPlace> places;
  DevicePtr<const float> cos_sin;  // From Backend::rope_cos_sin.
  DevicePtr<const float> queries;  // [rows][heads][head_dim, and as much again if gated]
  DevicePtr<const float> keys;     // [rows][kv heads][head_dim]. With none, the rows only read the cache.
  DevicePtr<const float> values;
  KvPages cache;
  DevicePtr<float> out;  // [rows][heads][head_dim]
  int window = 0;        // If set, a row sees only that many positions up to its own, which is one of them.
  int ahead = 0;         // The most slots past its own that a row sees.
  bool gated = false;    // A head's result is multiplied by the sigmoid of what follows its query.
  // Heads are RMS-normalised before they are turned: queries and keys if they have weights, values without any.
  DevicePtr<const float> query_norm{};
  DevicePtr<const float> key_norm{};
  bool value_norm = false;
  float epsilon = 0;
  DevicePtr<const float> sinks{};  // Optional: for each head, one more score in the softmax, which weighs no value.
};

// Rows of one sequence, for the mixers that carry a state. Row r is node first_node + r. A tree's row follows the
// nodes of its branch; a prompt's row follows all the nodes before it. Arrays by node keep those of earlier passes.
struct NodeRows {
  int count = 0;
  int first_node = 0;
  DevicePtr<const RowPlace> places;
};

// Convolves each channel over a row's input and those it follows. Plain: out = silu(convolve(projected)).
// Gated: a projected row is b, c and x, and out = c * convolve(b * x).
struct Convolution {
  NodeRows rows;
  int channels = 0;
  int taps = 0;
  bool gated = false;
  DevicePtr<const float> weights;  // [taps][channels], oldest first.
  DevicePtr<const float> bias{};   // Optional.
  DevicePtr<const float> projected;
  DevicePtr<const float> history{};  // [taps - 1][channels]: the inputs before node 0.
  DevicePtr<float> inputs{};         // [nodes][channels]: gains the rows' inputs.
  DevicePtr<float> out;              // [rows][channels]
};

// The gated delta rule. With q and k of unit length, and S a value head's state, one step is
//   S *= exp(decay * softplus(alpha + alpha_bias));  S += k (sigmoid(beta) * (v - S'k))';  o = S'q / sqrt(key_dim)
// and a head's result is its RMS-normalised o, times `norm`, times silu(gate).
struct DeltaNet {
  NodeRows rows;
  DeltaNetShape shape;
  DevicePtr<const float> mixed;   // [nodes][queries, keys, values]
  DevicePtr<const float> alphas;  // [nodes][value heads]
  DevicePtr<const float> betas;
  DevicePtr<const float> decay;  // [value heads]
  DevicePtr<const float> alpha_bias;
  DevicePtr<const std::byte> state;   // Before node 0. Its layout is the backend's business; all zeros is empty.
  DevicePtr<std::byte> next_state{};  // For a prompt: gets the state after its last row. It may be `state`.
  DevicePtr<const float> gates{};     // [rows][value heads][value_dim]
  DevicePtr<const float> norm{};      // [value_dim]
  float epsilon = 0;
  DevicePtr<float> out{};  // Shaped as `gates`.
};

// Appends some nodes' inputs to a convolution's history, and drops as many of its oldest. `to` may be `from`.
struct HistoryStep {
  int channels = 0;
  int kept = 0;  // Inputs in the history.
  DevicePtr<const float> from;
  DevicePtr<float> to;
  DevicePtr<const float> inputs;  // [nodes][channels]
};

// Picks each row's best experts; of equals, the first. RoutedSpec says what the settings mean.
struct Routing {
  int rows = 0;
  int experts = 0;
  int active = 0;
  DevicePtr<const float> logits;  // [rows][experts]
  bool sigmoid = false;
  bool renormalize = true;
  float scale = 1;
  DevicePtr<const float> selection_bias{};  // Optional.
  DevicePtr<const float> expert_scales{};   // Optional.
  DevicePtr<Route> routes;                  // [rows][active], each row's in ascending order of expert.
};

// An expert is its gate, up and down matrices, and any biases, in one piece of memory.
struct ExpertLayout {
  MatrixLayout in;  // Of the gate and the up matrix.
  MatrixLayout down;
  size_t up_offset = 0;
  size_t down_offset = 0;
  size_t bytes = 0;
  // Of the f32 biases. 0: there is none.
  size_t gate_bias_offset = 0;
  size_t up_bias_offset = 0;
  size_t down_bias_offset = 0;

  bool operator==(const ExpertLayout&) const = default;
};

struct ExpertWeights {
  int expert;
  DevicePtr<const std::byte> start;
};

struct ExpertPass {
  Input input;
  int active = 0;
  DevicePtr<const Route> routes;
  ExpertLayout layout;
  Activation activation = Activation::kSilu;
  DevicePtr<float> out;  // [rows][width]
  bool apart = false;    // Each of a row's routes has a result of its own: `out` is [active][rows][width].
  // Asks for the very bits of backend/cpu/generic/ with fused multiply-adds, so that any device that honours this may
  // run any of the experts. The input has no norm, and the matrices are not f16.
  bool exact = false;
};

}  // namespace coppice
