#pragma once

#include <cstdlib>
#include <iostream>

#include "backend/devices.h"
#include "base/error.h"

namespace coppice {

// Whether to run the tests that need a GPU. With COPPICE_REQUIRE_GPU set they run, and so fail, even without one.
inline bool tests_gpu() {
  static const bool kAnswer = [] {
    try {
      choose_devices("cuda");
      return true;
    } catch (const Error& error) {
      if (std::getenv("COPPICE_REQUIRE_GPU") != nullptr) return true;
      std::cout << "NOT RUN: the tests on a GPU (" << error.what() << ")\n";
      return false;
    }
  }();
  return kAnswer;
}

}  // namespace coppice
