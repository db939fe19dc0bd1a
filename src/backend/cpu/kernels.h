#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/operations.h"
#include "format/tiles.h"

// What the CPU backend asks of an instruction set. Plain data only: a shared inline function could be compiled with
// wide instructions here and then be the copy that the linker keeps for everyone.
namespace coppice {

// The most rows of one product or attention call. Their prepared inputs should fit in L2.
constexpr int kMaxKernelRows = 32;
constexpr int kF16PanelTiles = 4;                    // That an f16 product takes at once.
constexpr int kGroupTiles = kGroupCols / kTileRows;  // Whose outputs are rotated together.

// 64 values of one input row, rounded to int8.
struct InputBlock {
  int8_t codes[kBlockCols];  // NOLINT(modernize-avoid-c-arrays)
  float scale;
  float sum;                // Of the values that the codes stand for.
  int16_t negated_sums[2];  // NOLINT(modernize-avoid-c-arrays): of each half's codes.
  // For each of the matrix's groups of 16 or 32 columns: what a sum of products gains if its codes count from their
  // centre, which is -centre times the sum of these codes.
  int32_t centring[4];  // NOLINT(modernize-avoid-c-arrays)
};
// With groups of 32, this place has both centrings plus 32768, in 16 bits each. The first is in the high half.
constexpr int kPairedCentring = 2;

struct InputRow {
  const float* values;
  int cols;
  const float* norm;  // Or null.
  float epsilon;
  const float* input_signs;  // Or null.
  const float* signs;        // 64 of +-1/sqrt(32), or null for no rotation.
  bool by_pairs;             // Round for codes that fill a byte.
  int group;                 // These two are the matrix's CodeTraits.
  int centre;
};

struct KernelMatrix {
  const std::byte* tiles;
  const float* bias;          // Or null.
  const float* output_signs;  // Or null. With them, a call takes whole groups of tiles.
};

// Where one row's results go.
struct RowTarget {
  float* out;
  float scale;
};

struct Product {
  Encoding encoding;
  int outputs;
  int blocks;
  size_t tile_bytes;
  KernelMatrix matrix;
  KernelMatrix gate;  // If it has tiles, the result is multiplied by activation(gate input).
  Activation activation;
  const void* input;  // InputBlock[blocks][rows], or for f16 float[rows][blocks * 64].
  int rows;
  const RowTarget* targets;
  bool accumulate;
  float cap;
  bool one_stream;  // With few rows, a set that takes several tiles at once reads them in turn.
};

// One step of the delta rule, from one copy of the state to another.
struct DeltaStep {
  static constexpr int kNowhere = -1;
  static constexpr int kState = 0;
  static constexpr int kNextState = 1;
  static constexpr int kFirstSpare = 2;

  int node;
  int row;  // Negative if no result is wanted.
  int from;
  int to;
};

constexpr int kDeltaStepFloats = 5;

// Some queries of one KV head, which share a reading of it. They are numbered by row, then head.
struct AttentionItem {
  int kv_head;
  int first;
  int count;
  float* scores;  // For each query, the slots that any of them sees, widened to whole pages.
  size_t score_stride;
  float* totals;  // One for each query.
  float* heads;   // A padded head for each query. Unlike the others, it is the thread's own.
};

// Threads can share a step without changing a bit of its results: the first by pages, the second by queries and the
// third by dimensions. All three together are one part.
enum class AttentionStep : uint8_t { kScore, kWeigh, kAddValues, kAll };

struct Kernels {
  const char* name;
  bool exact_experts;  // As DeviceInfo's.
  int int8_tiles;      // That a quantised product takes at once.
  // Writes row `index` of the InputBlock[blocks][rows] at `out`, in a form that only this set's `multiply` need read.
  void (*quantize_row)(const InputRow& row, InputBlock* out, int index, int rows);
  void (*float_row)(const InputRow& row, float* out);
  void (*multiply)(const Product& product, int first_tile, int end_tile);
  void (*sum_row)(const RowSum& sum, int row);
  void (*map_row)(const RowMap& map, int row);
  void (*store_kv)(const Attention& call, int kv_head);
  void (*attend)(const Attention& call, const AttentionItem& item, AttentionStep step, int part, int parts);
  void (*convolve)(const Convolution& call, int first_channel, int end_channel);
  // `factors` has kDeltaStepFloats for each step, and `spares` a strip for each spare copy of the state.
  void (*delta_head)(const DeltaNet& call, int head, const DeltaStep* steps, int count, float* factors, float* spares);
};

}  // namespace coppice
