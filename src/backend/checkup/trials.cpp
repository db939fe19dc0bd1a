#include "backend/checkup/trials.h"

#include <fmt/core.h>

#include <bit>
#include <numeric>

#include "backend/checkup/test_data.h"

namespace coppice::checkup {
namespace {

using Values = std::vector<float>;

constexpr float kEpsilon = 1e-6F;
constexpr double kRoundedTolerance = 3e-3;  // A value may round to the other int8, or f16, than the reference's did.
constexpr double kFloatTolerance = 2e-4;
constexpr int kWidth = 320;
constexpr int kOutputs = 288;
constexpr int kTreeRows = 8;
constexpr int kPromptRows = 128;

// Calls visit(first, count) for each run of rows.
void in_steps(int rows, int step, FunctionRef<void(size_t first, int count)> visit) {
  for (int first = 0; first < rows; first += step) visit(first, std::min(step, rows - first));
}

Values product_trial(Backend& backend, int step, Encoding encoding, int rows) {
  TestData data(backend);
  Matrix matrix = data.matrix(default_layout(kOutputs, kWidth, encoding));
  matrix.bias = data.normal(kOutputs);
  const auto inputs = data.normal(static_cast<size_t>(rows) * kWidth);
  const auto norm = data.normal(kWidth, 0.1F, 1);
  const auto out = data.normal(static_cast<size_t>(rows) * kOutputs);
  in_steps(rows, step, [&](size_t first, int count) {
    backend.project({inputs + first * kWidth, count, norm, kEpsilon},
                    std::array{Projection{&matrix, out + first * kOutputs, true, 0.5F}});
  });
  return data.read(out, static_cast<size_t>(rows) * kOutputs);
}

Values gated_trial(Backend& backend, int step, bool has_signs) {
  TestData data(backend);
  std::array matrices = {data.matrix(default_layout(kOutputs, kWidth, Encoding::kQ4)),
                         data.matrix(default_layout(kOutputs, kWidth, Encoding::kQ4))};
  if (has_signs) {
    matrices[0].input_signs = matrices[1].input_signs = data.signs(kWidth);
    for (Matrix& matrix : matrices) matrix.output_signs = data.signs(kOutputs);
  }
  const auto inputs = data.normal(size_t{kPromptRows} * kWidth);
  const auto out = data.room<float>(size_t{kPromptRows} * kOutputs);
  in_steps(kPromptRows, step, [&](size_t first, int count) {
    backend.project_gated({inputs + first * kWidth, count}, matrices[0], matrices[1],
                          has_signs ? Activation::kSilu : Activation::kGelu, out + first * kOutputs);
  });
  return data.read(out, size_t{kPromptRows} * kOutputs);
}

// Rows are copied into a second table, looked up there, and then summed with others.
Values lookup_trial(Backend& backend, int step) {
  TestData data(backend);
  const Matrix whole = data.matrix(default_layout(kOutputs, kWidth, Encoding::kQ6));
  const auto copied = data.room<std::byte>(whole.layout.bytes());
  std::vector<RowMove> moves(kTreeRows);
  std::vector<TokenId> tokens(kTreeRows);
  for (int row = 0; row < kTreeRows; ++row) {
    tokens[row] = 20 - row;
    moves[row] = {11 * row, tokens[row]};
  }
  backend.copy_rows(whole, moves, copied);
  const auto ids = data.copy_of(tokens);
  const auto others = data.normal(size_t{kTreeRows} * kWidth);
  const auto norm = data.normal(kWidth, 0.1F, 1);
  const auto out = data.room<float>(size_t{kTreeRows} * kWidth);
  in_steps(kTreeRows, step, [&](size_t first, int count) {
    const auto own = out + first * kWidth;
    backend.embed({whole.layout, copied, {}}, ids + first, count, 9, own);
    backend.sum_rows_in_turn(std::array{RowSum{{others + first * kWidth, count, norm, kEpsilon}, kWidth, own},
                                        RowSum{{own, count, norm, kEpsilon}, kWidth, own, false}});
  });
  return data.read(out, size_t{kTreeRows} * kWidth);
}

Values layer_norm_trial(Backend& backend, int step) {
  TestData data(backend);
  const auto rows = data.normal(size_t{kTreeRows} * kWidth, 1, 0.5F);
  const auto scales = data.normal(kWidth, 0.1F, 1);
  const auto shifts = data.normal(kWidth, 0.1F);
  in_steps(kTreeRows, step, [&](size_t first, int count) {
    const auto own = rows + first * kWidth;
    backend.map_rows({own, count, kWidth, own, kEpsilon, scales, shifts, -2, 2, Curve::kExactGelu});
  });
  return data.read(rows, size_t{kTreeRows} * kWidth);
}

Values experts_trial(Backend& backend, int step) {
  constexpr int kExperts = 8;
  constexpr int kActive = 2;
  constexpr int kRows = 64;
  TestData data(backend);
  ExpertLayout layout{default_layout(kOutputs, kWidth, Encoding::kQ4), default_layout(kWidth, kOutputs, Encoding::kQ4)};
  layout.up_offset = layout.in.bytes();
  layout.down_offset = 2 * layout.up_offset;
  layout.bytes = layout.down_offset + layout.down.bytes();
  std::vector<std::byte> tiles;
  for (int part = 0; part < 3 * kExperts; ++part) {
    std::ranges::copy(data.host_tiles(part % 3 == 2 ? layout.down : layout.in), std::back_inserter(tiles));
  }
  const auto experts = data.copy_of(tiles);
  const auto inputs = data.normal(size_t{kRows} * kWidth);
  const auto logits = data.normal(size_t{kRows} * kExperts);
  const auto routes = data.room<Route>(size_t{kRows} * kActive);
  const auto out = data.room<float>(size_t{kRows} * kWidth);
  in_steps(kRows, step, [&](size_t first, int count) {
    backend.route(
        {.rows = count, .experts = kExperts, .active = kActive, .logits = logits + first * kExperts, .routes = routes});
    backend.apply_resident_experts(
        {{inputs + first * kWidth, count}, kActive, routes, layout, Activation::kSilu, out + first * kWidth}, experts,
        kExperts);
  });
  return data.read(out, size_t{kRows} * kWidth);
}

// A text whose last rows may be a tree. Its second node is then a dead end, which the others pass by.
class Text {
 public:
  static constexpr int kPrompt = 126;
  static constexpr int kNodes = 5;
  static constexpr int kLast = kPrompt + kNodes;  // A row that follows the tree.
  static constexpr int kRows = kLast + 1;
  static constexpr std::array kPath = {0, 2, 3, 4};

  // Calls pass(first row, places) for each pass, and commit() after the tree. With a step of 1 there is no tree.
  static void read(int step, FunctionRef<void(size_t, const std::vector<RowPlace>&)> pass, FunctionRef<void()> commit) {
    const auto prompt = [&](size_t first, int position, int count) {
      std::vector<RowPlace> places;
      for (int own = position; own < position + count; ++own) places.push_back({own, own, own + 1, 0});
      pass(first, places);
    };
    in_steps(kPrompt, step, [&](size_t first, int count) { prompt(first, static_cast<int>(first), count); });
    if (step == 1) {
      for (int position = kPrompt; const int node : kPath) prompt(kPrompt + node, position++, 1);
    } else {
      std::vector<RowPlace> places;
      for (int slot = kPrompt; const uint64_t branch : {0b1, 0b11, 0b101, 0b1101, 0b11101}) {
        places.push_back({kPrompt + std::popcount(branch) - 1, slot++, kPrompt, branch});
      }
      pass(kPrompt, places);
      commit();
    }
    prompt(kLast, kLast - 1, 1);
  }

  static Values without_dead_end(Values rows) {
    const auto width = std::ssize(rows) / kRows;
    rows.erase(rows.begin() + (kPrompt + 1) * width, rows.begin() + (kPrompt + 2) * width);
    return rows;
  }
};

Values attention_trial(Backend& backend, int step, const KvShape& shape, int window) {
  constexpr int kHeads = 8;
  const size_t width = static_cast<size_t>(kHeads) * shape.head_dim;
  const size_t kv_width = static_cast<size_t>(shape.heads) * shape.head_dim;
  const int pairs = shape.head_dim / 4;
  TestData data(backend);
  std::vector<DevicePtr<std::byte>> pages(ceil_div(Text::kRows, kPageSlots));
  for (auto& page : pages) page = data.room<std::byte>(backend.kv_page_bytes(shape));
  const KvPages cache{shape, data.copy_of(pages)};
  const auto queries = data.normal(Text::kRows * width);
  const auto keys = data.normal(Text::kRows * kv_width);
  const auto values = data.normal(Text::kRows * kv_width);
  const auto norm = data.normal(shape.head_dim, 0.1F, 1);
  const auto frequencies = data.normal(pairs, 0.1F, 0.5F);
  const auto cos_sin = data.room<float>(size_t{2} * Text::kRows * pairs);
  const auto out = data.room<float>(Text::kRows * width);
  const auto pass = [&](size_t first, const std::vector<RowPlace>& own) {
    const auto rows = static_cast<int>(own.size());
    const auto places = data.copy_of(own);
    backend.rope_cos_sin(frequencies, pairs, places, rows, cos_sin);
    backend.attend({.rows = rows,
                    .slots = own.back().slot + 1,
                    .heads = kHeads,
                    .scale = 0.1F,
                    .rope_pairs = pairs,
                    .places = places,
                    .cos_sin = cos_sin,
                    .queries = queries + first * width,
                    .keys = keys + first * kv_width,
                    .values = values + first * kv_width,
                    .cache = cache,
                    .out = out + first * width,
                    .window = window,
                    .query_norm = norm,
                    .key_norm = norm,
                    .epsilon = kEpsilon});
  };
  Text::read(step, pass, [&] { backend.compact_kv(cache, Text::kPrompt, Text::kPath); });
  return Text::without_dead_end(data.read(out, Text::kRows * width));
}

Values delta_trial(Backend& backend, int step) {
  constexpr DeltaNetShape kShape{.key_heads = 1, .value_heads = 2, .key_dim = 128, .value_dim = 128};
  constexpr size_t kHeads = kShape.value_heads;
  constexpr size_t kValues = kHeads * kShape.value_dim;
  constexpr size_t kChannels = size_t{2} * kShape.key_dim + kValues;
  constexpr int kTaps = 4;
  TestData data(backend);
  const auto projected = data.normal(Text::kRows * kChannels);
  const auto alphas = data.normal(Text::kRows * kHeads);
  const auto betas = data.normal(Text::kRows * kHeads);
  const auto gates = data.normal(Text::kRows * kValues);
  const auto history = data.room<float>((kTaps - 1) * kChannels);
  const auto state = data.room<std::byte>(backend.delta_state_bytes(kShape));
  const auto out = data.room<float>(Text::kRows * kValues);
  Convolution convolution{.rows = {},
                          .channels = kChannels,
                          .taps = kTaps,
                          .weights = data.normal(kTaps * kChannels, 0.5F),
                          .projected = {},
                          .history = history,
                          .inputs = data.room<float>(Text::kRows * kChannels),
                          .out = data.room<float>(Text::kRows * kChannels)};
  DeltaNet net{.rows = {},
               .shape = kShape,
               .mixed = convolution.out,
               .alphas = {},
               .betas = {},
               .decay = data.normal(kHeads, 0.01F, -0.1F),
               .alpha_bias = data.normal(kHeads),
               .state = state,
               .norm = data.normal(kShape.value_dim, 0.1F, 1),
               .epsilon = kEpsilon};
  const std::array histories = {HistoryStep{kChannels, kTaps - 1, history, history, convolution.inputs}};
  const auto pass = [&](size_t first, const std::vector<RowPlace>& places) {
    const bool is_prompt = places.front().branch == 0;
    convolution.rows = net.rows = {static_cast<int>(places.size()), 0, data.copy_of(places)};
    convolution.projected = projected + first * kChannels;
    net.alphas = alphas + first * kHeads;
    net.betas = betas + first * kHeads;
    net.gates = gates + first * kValues;
    net.next_state = is_prompt ? state : DevicePtr<std::byte>{};
    net.out = out + first * kValues;
    backend.delta_block(convolution, net, nullptr);
    std::vector<int> nodes(places.size());
    std::iota(nodes.begin(), nodes.end(), 0);
    if (is_prompt) backend.advance({}, histories, nodes);
  };
  Text::read(step, pass, [&] {
    net.next_state = state;
    backend.advance({&net, 1}, histories, Text::kPath);
  });
  return Text::without_dead_end(data.read(out, Text::kRows * kValues));
}

}  // namespace

std::vector<Trial> all_trials() {
  std::vector<Trial> trials;
  for (int index = 0; index <= static_cast<int>(kLastEncoding); ++index) {
    const auto encoding = static_cast<Encoding>(index);
    // Each size of a pass may have a kernel of its own to compile, so only the commonest encoding tries trees.
    const std::vector<int> steps =
        encoding == Encoding::kQ4 ? std::vector{kPromptRows, 1, 2, 4, kTreeRows} : std::vector{kPromptRows, 1};
    trials.push_back(
        {fmt::format("product, {}", to_string(encoding)), kRoundedTolerance, steps,
         [=, rows = steps[0]](Backend& backend, int step) { return product_trial(backend, step, encoding, rows); }});
  }
  for (const bool has_signs : {false, true}) {
    trials.push_back({has_signs ? "gated product, with signs" : "gated product",
                      kRoundedTolerance,
                      {kPromptRows, 1, kTreeRows},
                      [=](Backend& backend, int step) { return gated_trial(backend, step, has_signs); }});
  }
  trials.push_back({"embedding and sums", kFloatTolerance, {kTreeRows, 1}, lookup_trial});
  trials.push_back({"LayerNorm and GELU", kFloatTolerance, {kTreeRows, 1}, layer_norm_trial});
  trials.push_back({"experts", 3 * kRoundedTolerance, {64, 1, kTreeRows}, experts_trial});
  trials.push_back({"attention", kRoundedTolerance, {Text::kPrompt, 1}, [](Backend& backend, int step) {
                      return attention_trial(backend, step, {2, 128, KvType::kF16}, 0);
                    }});
  trials.push_back({"attention, q8 in a window", kRoundedTolerance, {Text::kPrompt, 1}, [](Backend& backend, int step) {
                      return attention_trial(backend, step, {4, 64, KvType::kQ8}, 50);
                    }});
  trials.push_back({"DeltaNet and convolution", kFloatTolerance, {Text::kPrompt, 1}, delta_trial});
  return trials;
}

}  // namespace coppice::checkup
