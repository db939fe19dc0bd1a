#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace coppice::checkup {

// Some operations on random rows. `run` gives their results, having taken that many rows at a time.
struct Trial {
  std::string name;
  double tolerance;        // Of the error against the reference's results, relative to their size.
  std::vector<int> steps;  // The first is compared with the reference, and the others with the first.
  std::function<std::vector<float>(Backend& backend, int step)> run;
};

// Between them they use every operation and encoding.
std::vector<Trial> all_trials();

}  // namespace coppice::checkup
