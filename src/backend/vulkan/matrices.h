#pragma once

#include <optional>
#include <span>

#include "backend/vulkan/api.h"

// Cooperative matrices. Debian 12's headers and shader compiler are older than VK_KHR_cooperative_matrix, so its few
// structures are declared here, and the shader is written for NVIDIA's forerunner of it and then translated.
namespace coppice::vulkan {

constexpr const char* kMatrixExtension = "VK_KHR_cooperative_matrix";

struct MatrixFeatures {
  VkStructureType sType = static_cast<VkStructureType>(1000506000);  // NOLINT(readability-identifier-naming)
  void* pNext = nullptr;                                             // NOLINT(readability-identifier-naming)
  VkBool32 matrices = VK_FALSE;
  VkBool32 robust_access = VK_FALSE;
};

// A subgroup of `lanes` threads multiplies m rows of k signed bytes by n outputs.
struct MatrixShape {
  int m;
  int n;
  int k;
  int lanes;
};

// The largest that the device has and shaders/matrix_product.comp can use.
std::optional<MatrixShape> best_matrix_shape(VkInstance instance, VkPhysicalDevice device, int lanes);

// From SPV_NV_cooperative_matrix to SPV_KHR_cooperative_matrix, for a shader with one kind of product of signed
// integers.
std::vector<uint32_t> with_khr_matrices(std::span<const uint32_t> spirv);

}  // namespace coppice::vulkan
