#pragma once

#include <string>
#include <vector>

#include "backend/backend.h"

// Finds whether a device computes rightly, and how fast, so that no driver need be trusted.
namespace coppice {

struct CheckResult {
  std::string name;
  double error = 0;       // Against the reference, relative to the size of its results.
  std::string failure{};  // Empty if it passed.
};

struct Checkup {
  std::vector<CheckResult> checks;
  // Of passes of 1 and of 8 rows through some layers of a model's size. 0 if it was not timed.
  double token_seconds = 0;
  double tree_seconds = 0;

  std::string first_failure() const;  // With the check's name. Empty if all passed.
  // Both must have been timed.
  double speed_over(const Checkup& other) const;
};

// Compares each kernel with the reference, and a row's bits alone with those that it has in a tree and in a prompt.
std::vector<CheckResult> check_kernels(Backend& backend);
void time_layers(Backend& backend, Checkup& checkup);

}  // namespace coppice
