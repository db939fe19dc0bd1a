#include "backend/checkup/checkup.h"

#include <algorithm>
#include <cmath>

#include "backend/checkup/test_data.h"
#include "backend/checkup/trials.h"
#include "backend/reference/reference_backend.h"
#include "base/error.h"
#include "base/system.h"

namespace coppice {
namespace {

constexpr int kTimedWidth = 4096;
constexpr int kTimedMatrices = 12;  // 113 MB, which few caches hold.
constexpr int kTimedTreeRows = 8;
constexpr double kTimingSeconds = 0.15;  // In which a GPU raises its clock.

double error_against(std::span<const float> expected, std::span<const float> actual) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

CheckResult run_trial(const checkup::Trial& trial, Backend& backend, Backend& reference) {
  const std::vector<float> results = trial.run(backend, trial.steps[0]);
  const double error = error_against(trial.run(reference, trial.steps[0]), results);
  if (std::isnan(error) || error > trial.tolerance) return {trial.name, error, "its results are wrong"};
  for (const int step : std::span(trial.steps).subspan(1)) {
    if (trial.run(backend, step) == results) continue;
    return {trial.name, error, fmt::format("a row's bits differ in passes of {} and of {}", step, trial.steps[0])};
  }
  return {trial.name, error};
}

}  // namespace

std::string Checkup::first_failure() const {
  const auto failed = std::ranges::find_if(checks, [](const CheckResult& check) { return !check.failure.empty(); });
  return failed == checks.end() ? "" : failed->name + ": " + failed->failure;
}

double Checkup::speed_over(const Checkup& other) const {
  return std::sqrt(other.token_seconds / token_seconds * other.tree_seconds / tree_seconds);
}

std::vector<CheckResult> check_kernels(Backend& backend) {
  ReferenceBackend reference;
  std::vector<CheckResult> results;
  for (const checkup::Trial& trial : checkup::all_trials()) {
    try {
      results.push_back(run_trial(trial, backend, reference));
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kOutOfMemory) throw;  // That says nothing of the device.
      results.push_back({trial.name, NAN, error.what()});
    }
  }
  return results;
}

void time_layers(Backend& backend, Checkup& checkup) {
  checkup::TestData data(backend);
  const MatrixLayout layout = default_layout(kTimedWidth, kTimedWidth, Encoding::kQ4);
  const std::vector<std::byte> tile = data.host_tiles(default_layout(kTileRows, kTimedWidth, Encoding::kQ4));
  const auto tiles = data.room<std::byte>(kTimedMatrices * layout.bytes());
  for (size_t at = 0; at < kTimedMatrices * layout.bytes(); at += tile.size()) backend.write_bytes(tile, tiles + at);
  const auto norm = data.normal(kTimedWidth, 0.1F, 1);
  const std::array values = {data.normal(size_t{kTimedTreeRows} * kTimedWidth),
                             data.normal(size_t{kTimedTreeRows} * kTimedWidth)};
  const auto best_seconds = [&](int rows) {
    double best = INFINITY;
    const Stopwatch all;
    for (int round = 0; round < 3 || all.seconds() < kTimingSeconds; ++round) {
      backend.wait();
      const Stopwatch watch;
      for (size_t index = 0; index < kTimedMatrices; ++index) {
        const Matrix matrix{layout, tiles + index * layout.bytes(), {}};
        backend.project({values.at(index % 2), rows, norm, 1e-6F},
                        std::array{Projection{&matrix, values.at(1 - index % 2)}});
      }
      backend.wait();
      best = std::min(best, watch.seconds());
    }
    return best;
  };
  checkup.token_seconds = best_seconds(1);
  checkup.tree_seconds = best_seconds(kTimedTreeRows);
}

}  // namespace coppice
