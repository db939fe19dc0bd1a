#include "backend/kernel_fixture.h"

namespace coppice {
namespace {

// A prompt, then a random tree that follows it.
std::vector<RowPlace> prompt_and_tree(std::mt19937& random, int prompt, int nodes) {
  std::vector<RowPlace> places(prompt + nodes);
  for (int i = 0; i < prompt; ++i) places[i] = {i, i, i + 1, 0};
  for (int i = 0; i < nodes; ++i) {
    const uint64_t lineage = (i == 0 ? 0 : places[prompt + random() % i].branch) | uint64_t{1} << i;
    places[prompt + i] = {prompt + std::popcount(lineage) - 1, prompt + i, prompt, lineage};
  }
  return places;
}

struct AttentionCase {
  int heads;
  KvShape shape;
  int pairs;
  int prompt;
  int nodes;
  int window = 0;
  bool norms_and_gates = false;
  bool block = false;  // The prompt is only stored, and each node sees all the others.
  bool sinks = false;
  bool cross = false;  // The nodes store nothing, and see only the prompt.
  int open_from = -1;  // If set, the prompt's rows from there on each see all of them.
};

Values attended(Backend& backend, const AttentionCase& test) {
  const auto& [heads, shape, pairs, prompt, nodes, window, extras, block, has_sinks, cross, open_from] = test;
  std::mt19937 random(prompt);
  std::vector<RowPlace> places = prompt_and_tree(random, prompt, nodes);
  for (int i = prompt; block && i < prompt + nodes; ++i) places[i] = {i, i, prompt + nodes, 0};
  for (int i = open_from; i >= 0 && i < prompt; ++i) places[i].shared = prompt;
  if (cross) std::fill(places.begin() + prompt, places.end(), RowPlace{prompt, prompt - 1, prompt, 0});
  std::vector<std::vector<std::byte>> pages(ceil_div(prompt + nodes, kPageSlots));
  std::vector<DevicePtr<std::byte>> table;
  for (auto& page : pages) {
    page.assign(backend.kv_page_bytes(shape), std::byte{0xFF});  // NaN, which no result may touch.
    table.push_back(device(page));
  }
  Values frequencies = normal_values(random, pairs);
  Values norms = normal_values(random, 2 * shape.head_dim, 0.3F, 1);
  Values sinks = normal_values(random, has_sinks ? heads : 0, 3, 3);
  if (has_sinks) sinks.back() = 200;  // Its weight overflows a float.
  Values out((prompt + nodes) * heads * shape.head_dim, NAN);
  for (const auto& [first, rows] : {std::pair{0, prompt}, {prompt, nodes}}) {
    Values queries = normal_values(random, rows * heads * shape.head_dim * (extras ? 2 : 1));
    Values keys = normal_values(random, rows * shape.heads * shape.head_dim);
    Values values = normal_values(random, keys.size());
    Values cos_sin(2 * pairs * rows);
    const bool stores = !cross || first == 0;
    backend.rope_cos_sin(device(frequencies), pairs, device(places) + first, rows, device(cos_sin));
    backend.attend({.rows = rows,
                    .slots = stores ? first + rows : first,
                    .heads = block && first == 0 ? 0 : heads,
                    .scale = 0.3F,
                    .rope_pairs = pairs,
                    .places = device(places) + first,
                    .cos_sin = device(cos_sin),
                    .queries = device(queries),
                    .keys = stores ? device(keys) : DevicePtr<float>{},
                    .values = stores ? device(values) : DevicePtr<float>{},
                    .cache = {shape, device(table)},
                    .out = device(out) + first * heads * shape.head_dim,
                    .window = window,
                    .ahead = open_from >= 0 && first == 0 ? prompt - open_from - 1 : 0,
                    .gated = extras,
                    .query_norm = extras ? device(norms) : DevicePtr<float>{},
                    .key_norm = extras ? device(norms) + shape.head_dim : DevicePtr<float>{},
                    .value_norm = extras,
                    .epsilon = 1e-6F,
                    .sinks = has_sinks ? device(sinks) : DevicePtr<float>{}});
  }
  return {out.begin() + (block ? prompt * heads * shape.head_dim : 0), out.end()};
}

TEST_P(BackendKernels, AttentionMatchesTheReferenceOnPromptsAndTrees) {
  for (const AttentionCase& test :
       std::initializer_list<AttentionCase>{{1, {1, 2}, 1, 1, 1},
                                            {6, {2, 22}, 11, 61, 9},
                                            {2, {2, 64}, 32, 131, 64},
                                            {5, {1, 80}, 16, 17, 4, 0, true},
                                            {2, {1, 24}, 12, 140, 30, 70, true},
                                            {2, {2, 16}, 8, 62, 40, 3},
                                            {18, {1, 8}, 4, 120, 20},
                                            {2, {1, 300}, 20, 5, 3, 0, true},
                                            {1, {1, 8}, 4, 370, 33, 130},
                                            {16, {4, 8}, 4, 900, 32},
                                            {1, {1, 6}, 2, 1100, 5, 700, true},
                                            {8, {1, 290}, 36, 128, 5, 0, true, false, false, true},
                                            {4, {2, 32, KvType::kQ8}, 16, 193, 16, 65, false, false, false, true},
                                            {8, {2, 64}, 32, 150, 20, 0, false, false, true},
                                            {6, {2, 16}, 8, 45, 9, 20, false, false, true},
                                            {8, {1, 290, KvType::kQ8}, 4, 70, 24},
                                            {8, {2, 32}, 16, 55, 16, 0, false, true},
                                            {3, {3, 72}, 0, 200, 1, 0, false, false, false, false, 0},
                                            {12, {12, 32}, 0, 37, 1, 0, false, false, false, false, 0},
                                            {4, {2, 64}, 32, 290, 3, 40, true, false, false, false, 70},
                                            {4, {2, 22, KvType::kQ8}, 11, 75, 9, 66}}) {
    SCOPED_TRACE(test.prompt);
    // A normalised key may round to the other f16 or int8 than the reference's did.
    const double most_error = test.shape.type == KvType::kQ8 || test.norms_and_gates ? 5e-4 : 2e-6;
    expect_agreement(most_error, [&](Backend& backend) { return attended(backend, test); });
  }
}

TEST_P(BackendKernels, RowMapsMatchTheReference) {
  for (const int width : {1, 37, 384, 1153}) {
    constexpr int kRows = 9;
    const Values values = normal_values(random_, kRows * width, 3, 1);
    const Values others = normal_values(random_, kRows * width);
    for (const Curve curve : {Curve::kNone, Curve::kGelu, Curve::kExactGelu}) {
      for (const bool is_norm : {true, false}) {
        expect_agreement(2e-6, [&](Backend& backend) {
          Values out = values;
          Values given = others;
          RowMap map{.values = device(out), .rows = kRows, .width = width, .out = device(out), .curve = curve};
          if (is_norm) {
            map.epsilon = 1e-5F;
            map.scales = device(given);
            map.shifts = map.scales + width;
          } else {
            map.low = -2;
            map.high = 4;
            map.factors = device(given);
          }
          backend.map_rows(map);
          return out;
        });
      }
    }
  }
}

// Three threads share one row's work, and a GPU has a kernel for each of these counts.
TEST_P(BackendKernels, ALongContextGivesARowTheSameBitsHoweverTheWorkIsCut) {
  constexpr int kSlots = 2600;
  constexpr int kMostRows = 70;
  const bool on_gpu = GetParam().kernels == nullptr;
  const int heads = on_gpu ? 16 : 3;
  for (const auto& [shape, window] : {std::pair{KvShape{1, 200}, 0}, {KvShape{1, 200, KvType::kQ8}, 2200}}) {
    const int width = heads * shape.head_dim;
    std::vector<RowPlace> places = prompt_and_tree(random_, kSlots, 0);
    Values keys = normal_values(random_, (kSlots + 1) * shape.head_dim);
    Values queries = normal_values(random_, kMostRows * width);
    const auto last_rows = [&, kv = shape, reach = window](Backend& backend, const std::vector<int>& counts) {
      std::vector<std::vector<std::byte>> pages(ceil_div(kSlots, kPageSlots),
                                                std::vector<std::byte>(backend.kv_page_bytes(kv)));
      std::vector<DevicePtr<std::byte>> table(pages.size());
      std::ranges::transform(pages, table.begin(), [](auto& page) { return device(page); });
      backend.attend({.rows = kSlots,
                      .slots = kSlots,
                      .places = device(places),
                      .cos_sin = {},
                      .queries = {},
                      .keys = device(keys),
                      .values = device(keys) + kv.head_dim,
                      .cache = {kv, device(table)},
                      .out = {}});
      std::vector<Values> results;
      for (const int rows : counts) {
        Values out(rows * width);
        backend.attend({.rows = rows,
                        .slots = kSlots,
                        .heads = heads,
                        .scale = 0.2F,
                        .places = device(places) + (kSlots - rows),
                        .cos_sin = {},
                        .queries = device(queries) + (kMostRows - rows) * width,
                        .keys = {},
                        .values = {},
                        .cache = {kv, device(table)},
                        .out = device(out),
                        .window = reach});
        results.emplace_back(out.end() - width, out.end());
      }
      return results;
    };
    const std::vector<Values> results = last_rows(tested_, on_gpu ? std::vector{1, 64, kMostRows} : std::vector{1, 12});
    EXPECT_LT(relative_error(results[0], last_rows(reference_, {1})[0]), shape.type == KvType::kQ8 ? 5e-4 : 1e-5);
    for (const Values& result : results) EXPECT_TRUE(result == results[0]);
  }
}

TEST_P(BackendKernels, ConvolutionsMatchTheReferenceOnPromptsAndTrees) {
  constexpr int kChannels = 531;
  constexpr int kRows = 9;
  std::vector<RowPlace> places = prompt_and_tree(random_, kRows, kRows);
  Values values = normal_values(random_, (3 * kRows + 9) * kChannels);
  for (const int first : {0, kRows}) {
    for (const bool gated : {false, true}) {
      expect_agreement(2e-6, [&](Backend& backend) {
        Values out(2 * kRows * kChannels);
        backend.convolve({.rows = {kRows, 0, device(places) + first},
                          .channels = kChannels,
                          .taps = gated ? 3 : 4,
                          .gated = gated,
                          .weights = device(values),
                          .bias = gated ? device(values) + 4 * kChannels : DevicePtr<float>{},
                          .projected = device(values) + 9 * kChannels,
                          .history = device(values) + 5 * kChannels,
                          .inputs = device(out),
                          .out = device(out) + kRows * kChannels});
        return out;
      });
    }
  }
}

TEST_P(BackendKernels, DeltaNetMatchesTheReferenceThroughAPromptATreeAndItsCommit) {
  constexpr int kRows = 11;
  std::vector<RowPlace> places = prompt_and_tree(random_, kRows, kRows);
  std::vector<int> path;
  for (uint64_t branch = places.back().branch; branch != 0; branch &= branch - 1)
    path.push_back(std::countr_zero(branch));
  for (const DeltaNetShape& shape : {DeltaNetShape{1, 1, 1, 1}, {2, 6, 19, 37}, {2, 4, 32, 64, true}}) {
    const size_t results = kRows * shape.value_heads * shape.value_dim;
    Values mixed = normal_values(random_, kRows * 2 * shape.key_heads * shape.key_dim + results);
    Values others = normal_values(random_, results + 100);
    Values decay(shape.value_heads, -0.3F);
    expect_agreement(1e-5, [&](Backend& backend) {
      std::vector<std::byte> state(backend.delta_state_bytes(shape));
      Values out(3 * results);
      DeltaNet net{.rows = {kRows, 0, device(places)},
                   .shape = shape,
                   .mixed = device(mixed),
                   .alphas = device(others),
                   .betas = device(others) + 1,
                   .decay = device(decay),
                   .alpha_bias = device(others) + 2,
                   .state = device(state),
                   .next_state = device(state),
                   .gates = device(others) + 3,
                   .norm = device(others) + 4,
                   .epsilon = 1e-6F,
                   .out = device(out)};
      backend.delta_net(net);
      DeltaNet tree = net;
      tree.rows.places = device(places) + kRows;
      tree.next_state = {};
      tree.out = device(out) + results;
      backend.delta_net(tree);
      backend.advance_delta_net(net, path);
      tree.out = device(out) + 2 * results;
      backend.delta_net(tree);
      return out;
    });
  }
}

}  // namespace
}  // namespace coppice
