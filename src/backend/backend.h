#pragma once

#include <memory>
#include <span>
#include <string>

#include "backend/buffer.h"
#include "backend/row_place.h"
#include "base/types.h"
#include "format/packed_file.h"

namespace coppice {

struct Matrix {
  MatrixLayout layout;
  DevicePtr<const std::byte> tiles;
  DevicePtr<const float> bias;  // Optional.
};

// The rows that matrices are applied to. With `norm`, each is first RMS-normalised and multiplied by it.
// For a q4 or q8 matrix a row is then rotated as the matrix is, and rounded to int8 in blocks of 64 values.
// A block's largest magnitude becomes 127. For q8 it is the largest sum of the magnitudes of columns 2i and 2i + 1:
// that costs half a bit, and lets a pair of products fit in the 16 bits that AVX2 has for it.
struct Input {
  DevicePtr<const float> values;  // [rows][cols]
  int rows = 0;
  DevicePtr<const float> norm;
  float epsilon = 0;
};

struct Projection {
  const Matrix* matrix;
  DevicePtr<float> out;     // [rows][outputs]
  bool accumulate = false;  // Add to `out` rather than replace it.
};

enum class KvType : uint8_t { kF16 };

struct KvShape {
  int heads = 0;
  int head_dim = 0;
  KvType type = KvType::kF16;

  bool operator==(const KvShape&) const = default;
};

// One layer's keys and values for one sequence. How a page is laid out is the backend's business.
struct KvPages {
  KvShape shape;
  DevicePtr<const DevicePtr<std::byte>> table;  // Slot s is in page s / kPageSlots.
};

struct Attention {
  int rows = 0;
  int slots = 0;  // More than any row's slot.
  int heads = 0;
  float scale = 0;
  int rope_pairs = 0;  // Dimension i turns with dimension i + rope_pairs.
  DevicePtr<const RowPlace> places;
  DevicePtr<const float> turns;  // From Backend::rope_turns.
  DevicePtr<float> queries;      // [rows][heads][head_dim]; used as scratch.
  DevicePtr<float> keys;         // [rows][kv heads][head_dim]; used as scratch.
  DevicePtr<const float> values;
  KvPages cache;
  DevicePtr<float> out;  // Shaped as `queries`.
};

// Runs coarse operations in the order they were queued. The reference backend defines each of them.
// A row's result must not depend on how many rows share the call, on which they are, or on the thread count.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string description() const = 0;

  virtual Buffer allocate(size_t bytes) = 0;  // Zeroed.
  virtual uint64_t bytes_in_use() const = 0;
  virtual size_t kv_page_bytes(const KvShape& shape) const = 0;

  // Reads an entry of a packed file. A backend may rearrange a matrix within its size.
  virtual void load(const File& file, const PackedEntry& entry, DevicePtr<std::byte> to) = 0;
  virtual void write_bytes(std::span<const std::byte> bytes, DevicePtr<std::byte> to) = 0;
  // Waits for all that is queued. The view lasts until the next operation or view of that memory.
  virtual std::span<const float> view(DevicePtr<const float> from, size_t count) = 0;

  template <class T>
  void write(std::span<const T> values, DevicePtr<T> to) {
    write_bytes(std::as_bytes(values), {reinterpret_cast<std::byte*>(to.address)});
  }

  virtual void embed(const Matrix& table, DevicePtr<const TokenId> tokens, int rows, DevicePtr<float> out) = 0;
  virtual void copy(DevicePtr<const float> from, size_t count, DevicePtr<float> to) = 0;

  // No output may overlap the input.
  virtual void project(const Input& input, std::span<const Projection> projections) = 0;
  // out = silu(gate input) * (up input). The two matrices have the same layout.
  virtual void project_gated(const Input& input, const Matrix& gate, const Matrix& up, DevicePtr<float> out) = 0;

  // Fills [rows][cosines, sines][pairs].
  virtual void rope_turns(DevicePtr<const float> frequencies, int pairs, DevicePtr<const RowPlace> places, int rows,
                          DevicePtr<float> turns) = 0;
  // Turns the queries and keys, stores each row's key and value in its slot, then attends to what each row sees.
  virtual void attend(const Attention& attention) = 0;
  // Copies slot base + path[i] to slot base + i, for ascending i.
  virtual void compact_kv(const KvPages& cache, int base, std::span<const int> path) = 0;
  virtual void copy_kv_page(const KvShape& shape, DevicePtr<const std::byte> from, DevicePtr<std::byte> to) = 0;
};

// `device` is "auto", "cpu" or "reference". No `threads` means as many as the process may use.
std::unique_ptr<Backend> make_backend(const std::string& device, int threads = 0);

}  // namespace coppice
