#pragma once

#include "backend/vulkan/launches.h"

// The two steps of a product, for matrices and for experts alike.
namespace coppice::vulkan {

// A shader that reads tiles, with the constants that describe their encoding.
Kernel tile_kernel(Shader shader, const MatrixLayout& layout);

// How rows meet matrices.
struct Companies {
  int size = 1;  // Rows, or routes, that share a reading of the weights. It says which kind of product takes them.
  bool is_routed = false;

  bool is_narrow() const { return size <= kMostProductRows; }
};

// Rows as some matrices want them.
class Preparation {
 public:
  Preparation(const Matrix& matrix, const Traits& traits, const Companies& companies);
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
