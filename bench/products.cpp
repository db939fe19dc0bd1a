// products [DEVICE [THREADS]] times a matrix product in each encoding, on random weights that no cache holds.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <random>
#include <vector>

#include "backend/devices.h"
#include "base/system.h"

namespace {

using namespace coppice;

constexpr int kOutputs = 8192;
constexpr int kCols = 4096;
constexpr int kMatrices = 16;
constexpr int kRounds = 7;
constexpr std::array kRowCounts = {1, 8, 32, 120};
constexpr std::array kTimed = {"q4", "q4s", "iq4", "fp4", "q4g16", "q4g32", "q4g64", "q5", "q6", "q8", "q8s"};

std::vector<float> noise(size_t count) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

// One tile, repeated through all the matrices.
Buffer random_weights(Backend& backend, const MatrixLayout& layout) {
  std::vector<std::byte> matrix(layout.bytes());
  const auto tile = std::span(matrix).first(layout.tile_bytes());
  pack_rows(layout, noise(size_t{kTileRows} * kCols), tile);
  for (size_t at = tile.size(); at < matrix.size(); at += tile.size()) std::ranges::copy(tile, &matrix[at]);
  Buffer weights = backend.allocate(kMatrices * matrix.size());
  for (size_t i = 0; i < kMatrices; ++i) backend.write_bytes(matrix, weights.as<std::byte>(i * matrix.size()));
  return weights;
}

double median_seconds(Backend& backend, const MatrixLayout& layout, const Buffer& weights, const Input& input,
                      DevicePtr<float> out) {
  std::array<double, kRounds> times{};
  for (double& time : times) {
    backend.wait();
    const Stopwatch watch;
    for (size_t i = 0; i < kMatrices; ++i) {
      const Matrix matrix{layout, weights.as<const std::byte>(i * layout.bytes()), {}};
      backend.project(input, std::array{Projection{&matrix, out}});
    }
    backend.wait();
    time = watch.seconds() / kMatrices;
  }
  std::ranges::sort(times);
  return times[kRounds / 2];
}

}  // namespace

int main(int argc, char** argv) {
  const auto backend = make_backend(argc > 1 ? argv[1] : kHostDevice, argc > 2 ? std::stoi(argv[2]) : 0);
  const std::vector<float> values = noise(size_t{kCols} * kRowCounts.back());
  const Buffer input = backend->allocate(values.size() * sizeof(float));
  const Buffer out = backend->allocate(sizeof(float) * kOutputs * kRowCounts.back());
  backend->write<float>(values, input.as<float>());
  fmt::print("{}\nGB/s of weights for 1 row, then GMAC/s for 8, 32 and 120\n", backend->description());
  for (const char* name : kTimed) {
    const MatrixLayout layout{kOutputs, kCols, parse_encoding(name).value(), std::nullopt};
    const Buffer weights = random_weights(*backend, layout);
    fmt::print("{:<6}", name);
    for (const int rows : kRowCounts) {
      const double seconds = median_seconds(*backend, layout, weights, {input.as<float>(), rows}, out.as<float>());
      const double work = rows == 1 ? static_cast<double>(layout.bytes()) : double{kOutputs} * kCols * rows;
      fmt::print(" {:>9.1f}", work / seconds / 1e9);
    }
    fmt::print("\n");
  }
}
