cmake_minimum_required(VERSION 3.25)
project(coppice VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "Runs large language models on your own computer")

option(COPPICE_TESTS "Build the tests and their probes" ON)
option(COPPICE_FUZZ "Build the libFuzzer targets (needs clang)" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# One set of objects serves the program and the shared libraries. Hidden symbols keep its calls direct.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

# A token's logits must not depend on which copy of a loop computed them, so the compiler may not fuse a * b + c.
add_compile_options(-Wall -Wextra -Wshadow -ffp-contract=off -fno-math-errno)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/module.cmake)
include(cmake/cuda.cmake)
include(cmake/vulkan.cmake)

add_subdirectory(src)
add_subdirectory(apps/server)
add_subdirectory(apps/cli)
add_subdirectory(bindings)
add_subdirectory(packaging)
if(COPPICE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
if(COPPICE_TESTS OR COPPICE_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
