#pragma once

#include "backend/vulkan/launches.h"

// The two steps of a product, for matrices and for experts alike.
namespace coppice::vulkan {

// A shader that reads tiles, with the constants that describe their encoding.
Kernel tile_kernel(Shader shader, const MatrixLayout& layout);

// How rows meet matrices.
struct Companies {
  int size = 1;  // Rows, or routes, that share a reading of the weights.
  bool is_wide = false;
  bool is_routed = false;
};

// For rows that are enough for a wide product.
Companies wide_companies(const Traits& traits, const MatrixLayout& layout, bool is_routed);

// Rows as some matrices want them.
class Preparation {
 public:
  Preparation(const Matrix& matrix, const Traits& traits, bool is_wide);
  bool operator==(const Preparation&) const = default;

  size_t bytes(int rows) const;
  void launch(Queue& queue, const Input& input, Address prepared, const DeltaNet* net = nullptr) const;

 private:
  int cols_;
  int form_;
  int interleave_;
  bool by_pairs_;
  std::optional<uint64_t> rotation_;
  Address signs_;
};

// Fills in what the layout says. `args.rows` counts the rows, or if they are routed their groups.
void multiply(Launcher& launcher, const MatrixLayout& layout, const Companies& companies, ProductArgs args);

}  // namespace coppice::vulkan
