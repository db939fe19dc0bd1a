#include "backend/vulkan/matrices.h"

#include <array>
#include <cstring>
#include <set>
#include <utility>

#include "backend/vulkan/shaders.h"

namespace coppice::vulkan {
namespace {

// As VkCooperativeMatrixPropertiesKHR.
struct MatrixProperties {
  VkStructureType type = static_cast<VkStructureType>(1000506001);
  void* next = nullptr;
  int32_t m = 0;
  int32_t n = 0;
  int32_t k = 0;
  std::array<uint32_t, 4> components{};  // Of A, B, C and the result.
  VkBool32 saturates = VK_FALSE;
  uint32_t scope = 0;
};
constexpr std::array<uint32_t, 4> kBytesIntoWords = {3, 3, 5, 5};
constexpr uint32_t kSubgroupScope = 3;

// SPIR-V's numbers.
enum Opcode : uint32_t {
  kOpExtension = 10,
  kOpCapability = 17,
  kOpTypeInt = 21,
  kOpConstantTrue = 41,
  kOpConstant = 43,
  kOpTypeMatrixKhr = 4456,
  kOpLoadKhr,
  kOpStoreKhr,
  kOpMulAddKhr,
  kOpTypeMatrixNv = 5358,
  kOpLoadNv,
  kOpStoreNv,
  kOpMulAddNv,
};
constexpr uint32_t kNvCapability = 5357;
constexpr uint32_t kKhrCapability = 6022;
constexpr uint32_t kAllSigned = 15;
constexpr size_t kHeaderWords = 5;
constexpr size_t kIdBoundWord = 3;

struct Instruction {
  uint32_t opcode;
  std::vector<uint32_t> operands;
};

std::vector<Instruction> instructions_of(std::span<const uint32_t> spirv) {
  std::vector<Instruction> all;
  for (auto rest = spirv.subspan(kHeaderWords); !rest.empty(); rest = rest.subspan(rest[0] >> 16)) {
    all.push_back({rest[0] & 0xFFFF, {rest.begin() + 1, rest.begin() + (rest[0] >> 16)}});
  }
  return all;
}

std::vector<uint32_t> string_words(std::string_view text) {
  std::vector<uint32_t> words(text.size() / sizeof(uint32_t) + 1);
  std::memcpy(words.data(), text.data(), text.size());
  return words;
}

}  // namespace

std::optional<MatrixShape> best_matrix_shape(VkInstance instance, VkPhysicalDevice device, int lanes) {
  using List = VkResult(VKAPI_PTR*)(VkPhysicalDevice, uint32_t*, MatrixProperties*);
  const auto list =
      reinterpret_cast<List>(vkGetInstanceProcAddr(instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  std::optional<MatrixShape> best;
  if (list == nullptr) return best;
  const auto divides = [](int part, int whole) { return part >= 8 && whole % part == 0; };
  for (const MatrixProperties& own : listed<MatrixProperties>(list, device)) {
    if (own.components != kBytesIntoWords || own.saturates == VK_TRUE || own.scope != kSubgroupScope) continue;
    if (!divides(own.m, kWideRows / 2) || !divides(own.n, lanes) || !divides(own.k, 32)) continue;
    if (!best || own.m * own.n * own.k > best->m * best->n * best->k) best = {own.m, own.n, own.k, lanes};
  }
  return best;
}

std::vector<uint32_t> with_khr_matrices(std::span<const uint32_t> spirv) {
  std::vector<Instruction> all = instructions_of(spirv);
  // A type's operands are its id, component, scope, rows and columns. Only the inputs have as many rows as the sums.
  const uint32_t sums_type = std::ranges::find(all, kOpMulAddNv, &Instruction::opcode)->operands[0];
  const uint32_t sums_rows = std::ranges::find_if(all, [&](const Instruction& one) {
                               return one.opcode == kOpTypeMatrixNv && one.operands[0] == sums_type;
                             })->operands[3];

  std::vector<uint32_t> out(spirv.begin(), spirv.begin() + kHeaderWords);
  const auto emit = [&](uint32_t opcode, const std::vector<uint32_t>& operands) {
    out.push_back(static_cast<uint32_t>(operands.size() + 1) << 16 | opcode);
    out.insert(out.end(), operands.begin(), operands.end());
  };
  // Three new constants, 0, 1 and 2, name a matrix's use and its layout in memory.
  const uint32_t zero = out[kIdBoundWord];
  std::set<uint32_t> truths;
  for (auto& [opcode, operands] : all) {
    if (opcode == kOpCapability && operands[0] == kNvCapability) operands[0] = kKhrCapability;
    if (opcode == kOpExtension && operands == string_words("SPV_NV_cooperative_matrix")) {
      operands = string_words("SPV_KHR_cooperative_matrix");
    }
    if (opcode == kOpConstantTrue) truths.insert(operands[1]);
    if (opcode == kOpTypeMatrixNv)
      operands.push_back(zero + (operands[0] == sums_type ? 2 : operands[3] == sums_rows ? 0 : 1));
    if (opcode == kOpLoadNv || opcode == kOpStoreNv) {
      // A stride and whether it is column-major become a layout and the stride.
      const size_t at = opcode == kOpLoadNv ? 3 : 2;
      operands[at + 1] = std::exchange(operands[at], zero + truths.count(operands[at + 1]));
    }
    if (opcode == kOpMulAddNv) operands.push_back(kAllSigned);
    emit(opcode >= kOpTypeMatrixNv && opcode <= kOpMulAddNv ? opcode - kOpTypeMatrixNv + kOpTypeMatrixKhr : opcode,
         operands);
    if (opcode != kOpTypeInt || operands[1] != 32 || out[kIdBoundWord] > zero) continue;
    for (uint32_t value = 0; value < 3; ++value) emit(kOpConstant, {operands[0], out[kIdBoundWord]++, value});
  }
  return out;
}

}  // namespace coppice::vulkan
