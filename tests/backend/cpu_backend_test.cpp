#include "backend/cpu/cpu_backend.h"

#include <iostream>

#include "backend/cpu/instruction_sets.h"
#include "backend/reference/reference_backend.h"
#include "format/random_values.h"
#include "format/support.h"

namespace coppice {

extern const Kernels kEmulatedAvx512Kernels;
extern const Kernels kEmulatedAvxVnniKernels;

namespace {

struct KernelSet {
  const Kernels* kernels;
  std::string name;
};

void PrintTo(const KernelSet& set, std::ostream* out) { *out << set.name; }

// Every instruction set that this CPU has, and emulations of the others.
std::vector<KernelSet> kernel_sets() {
  std::vector<KernelSet> sets;
  for (const auto& [kernels, supported] : instruction_sets()) {
    std::string name = kernels->name;
    std::ranges::replace(name, '-', '_');
    if (supported) {
      sets.push_back({kernels, name});
      continue;
    }
    const Kernels* emulation = nullptr;
#ifdef __x86_64__
    if (name == "avx512") emulation = &kEmulatedAvx512Kernels;
    if (name == "avx_vnni" && __builtin_cpu_supports("avx2")) emulation = &kEmulatedAvxVnniKernels;
#endif
    std::cout << "NOT RUN: this CPU lacks " << kernels->name
              << (emulation != nullptr ? "; its kernels are tested on emulated intrinsics\n" : "\n");
    if (emulation != nullptr) sets.push_back({emulation, name + "_emulated"});
  }
  return sets;
}

using Values = std::vector<float>;

// All backends here work in host memory, so a vector serves as a buffer, and ASan guards its ends.
template <class Container>
auto device(Container& values) {
  return DevicePtr<std::remove_reference_t<decltype(values[0])>>{values.data()};
}

struct RandomMatrix {
  RandomMatrix(std::mt19937& random, const MatrixLayout& layout, bool biased)
      : tiles(packed_matrix(layout, normal_values(random, layout.rows * layout.cols, 0.1F))),
        bias(normal_values(random, layout.rows)),
        matrix{layout, device(tiles), biased ? device(bias) : DevicePtr<float>{}} {}

  std::vector<std::byte> tiles;
  Values bias;
  Matrix matrix;
};

Values projected(Backend& backend, const Input& input, const Matrix& matrix) {
  Values out(input.rows * matrix.layout.rows, NAN);
  backend.project(input, std::array{Projection{&matrix, device(out)}});
  return out;
}

// A value may round to the other int8 than the reference's did.
double tolerance(Encoding encoding) { return encoding == Encoding::kF16 ? 2e-6 : 1e-3; }

constexpr std::array kEncodings = {Encoding::kQ4, Encoding::kQ8, Encoding::kF16};

class CpuKernels : public testing::TestWithParam<KernelSet> {
 protected:
  std::mt19937 random_{7};
  CpuBackend cpu_{*GetParam().kernels, 3};
  CpuBackend one_thread_{*GetParam().kernels, 1};
  ReferenceBackend reference_;
};

TEST_P(CpuKernels, ProductsMatchTheReferenceAtOddSizes) {
  for (const Encoding encoding : kEncodings) {
    for (const auto& [outputs, cols, rows] :
         {std::tuple{1, 1, 1}, {17, 65, 3}, {83, 200, 7}, {150, 576, 2}, {5, 63, 70}}) {
      for (const bool plain : {false, true}) {
        SCOPED_TRACE(fmt::format("{} {}x{} by {}", to_string(encoding), outputs, cols, rows));
        const RandomMatrix weights(random_, {outputs, cols, encoding, plain ? std::nullopt : std::optional(random_())},
                                   !plain);
        Values values = normal_values(random_, rows * cols, 3);
        Values norm = normal_values(random_, cols, 0.3F, 1);
        const Input input{device(values), rows, plain ? DevicePtr<float>{} : device(norm), 1e-5F};
        EXPECT_LT(relative_error(projected(cpu_, input, weights.matrix), projected(reference_, input, weights.matrix)),
                  tolerance(encoding));
      }
    }
  }
}

TEST_P(CpuKernels, TheLargestCodesDoNotOverflow) {
  for (const Encoding encoding : {Encoding::kQ4, Encoding::kQ8}) {
    Values weights;
    for (const float value : {1.0F, -1.0F}) {
      for (int col = 0; col < 128; ++col) weights.push_back(col % 32 == 0 ? 0 : value);
    }
    const MatrixLayout layout{2, 128, encoding, {}};
    const auto tiles = packed_matrix(layout, weights);
    Values values(128, 1);
    values.resize(256, -1);
    EXPECT_THAT(projected(cpu_, {device(values), 2, {}, 0}, {layout, device(tiles), {}}),
                testing::Pointwise(testing::FloatNear(1.1F), Values{124, -124, -124, 124}));
  }
}

TEST_P(CpuKernels, ARowIsBitIdenticalInAnyCompany) {
  for (const Encoding encoding : kEncodings) {
    const RandomMatrix weights(random_, default_layout(70, 150, encoding), true);
    Values values = normal_values(random_, 35 * 150);
    Values alone;
    for (int row = 0; row < 35; ++row) {
      const Values out = projected(one_thread_, {device(values) + row * 150, 1, {}, 0}, weights.matrix);
      alone.insert(alone.end(), out.begin(), out.end());
    }
    for (int rows = 2; rows <= 35; ++rows) {
      ASSERT_EQ(projected(cpu_, {device(values), rows, {}, 0}, weights.matrix),
                Values(alone.begin(), alone.begin() + rows * 70))
          << to_string(encoding) << " with " << rows << " rows";
    }
  }
}

TEST_P(CpuKernels, GatedAndSharedProductsMatchTheReference) {
  Values values = normal_values(random_, 37 * 90, 4);
  const Input input{device(values), 37, {}, 0};
  for (const Encoding encoding : kEncodings) {
    const RandomMatrix gate(random_, default_layout(77, 90, encoding), true);
    const RandomMatrix up(random_, default_layout(77, 90, encoding), true);
    const RandomMatrix other(random_, default_layout(21, 90, Encoding::kQ8), false);
    const auto run = [&](Backend& backend) {
      Values out(37 * (3 * 77 + 21), 2);
      backend.project_gated(input, gate.matrix, up.matrix, device(out));
      backend.project(input, std::array{Projection{&gate.matrix, device(out) + 37 * 77, true},
                                        Projection{&other.matrix, device(out) + 37 * 3 * 77},
                                        Projection{&up.matrix, device(out) + 37 * 2 * 77}});
      return out;
    };
    EXPECT_LT(relative_error(run(cpu_), run(reference_)), 1e-3) << to_string(encoding);
  }
}

// Attends over a prompt, then over a random tree that follows it.
Values attended(Backend& backend, int heads, const KvShape& shape, int pairs, int prompt, int nodes) {
  std::mt19937 random(prompt);
  std::vector<RowPlace> places(prompt + nodes);
  for (int i = 0; i < prompt; ++i) places[i] = {i, i, i + 1, 0};
  for (int i = 0; i < nodes; ++i) {
    const uint64_t lineage = (i == 0 ? 0 : places[prompt + random() % i].branch) | uint64_t{1} << i;
    places[prompt + i] = {prompt + std::popcount(lineage) - 1, prompt + i, prompt, lineage};
  }
  std::vector<std::vector<std::byte>> pages(ceil_div(prompt + nodes, kPageSlots));
  std::vector<DevicePtr<std::byte>> table;
  for (auto& page : pages) {
    page.assign(backend.kv_page_bytes(shape), std::byte{0xFF});  // NaN, which no result may touch.
    table.push_back(device(page));
  }
  Values frequencies = normal_values(random, pairs);
  Values out;
  for (const auto& [first, rows] : {std::pair{0, prompt}, {prompt, nodes}}) {
    Values queries = normal_values(random, rows * heads * shape.head_dim);
    Values keys = normal_values(random, rows * shape.heads * shape.head_dim);
    Values values = normal_values(random, keys.size());
    Values turns(2 * pairs * rows);
    out.resize(out.size() + queries.size(), NAN);
    backend.rope_turns(device(frequencies), pairs, device(places) + first, rows, device(turns));
    backend.attend({rows,
                    first + rows,
                    heads,
                    0.3F,
                    pairs,
                    device(places) + first,
                    device(turns),
                    device(queries),
                    device(keys),
                    device(values),
                    {shape, device(table)},
                    device(out) + (out.size() - queries.size())});
  }
  return out;
}

TEST_P(CpuKernels, AttentionMatchesTheReferenceOnPromptsAndTrees) {
  for (const auto& [heads, kv_heads, dims, pairs, prompt, nodes] :
       {std::tuple{1, 1, 2, 1, 1, 1}, {6, 2, 22, 11, 61, 9}, {2, 2, 64, 32, 131, 64}, {5, 1, 80, 16, 17, 4}}) {
    const Values out = attended(cpu_, heads, {kv_heads, dims}, pairs, prompt, nodes);
    EXPECT_LT(relative_error(out, attended(reference_, heads, {kv_heads, dims}, pairs, prompt, nodes)), 2e-6) << dims;
    EXPECT_EQ(out, attended(one_thread_, heads, {kv_heads, dims}, pairs, prompt, nodes)) << dims;
  }
}

const std::vector<KernelSet> kKernelSets = kernel_sets();
INSTANTIATE_TEST_SUITE_P(InstructionSets, CpuKernels, testing::ValuesIn(kKernelSets),
                         [](const auto& set) { return set.param.name; });

TEST(InstructionSet, CanBeOverridden) {
  setenv("COPPICE_ISA", "portable", 1);
  EXPECT_EQ(make_backend("cpu", 2)->description(), "cpu (portable, 2 threads)");
  setenv("COPPICE_ISA", "mmx", 1);
  EXPECT_TRUE(is_refused(ErrorKind::kUnsupported, "\"mmx\"", [] { make_backend("cpu"); }));
  unsetenv("COPPICE_ISA");
}

}  // namespace
}  // namespace coppice
