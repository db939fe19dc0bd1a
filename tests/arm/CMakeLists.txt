# The project as scripts/test-arm cross-compiles it: only the modules whose libraries can be used as headers.
cmake_minimum_required(VERSION 3.25)
project(coppice_arm LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 32)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)

add_compile_options(-Wall -Wextra -Wshadow -Werror -Wno-psabi -ffp-contract=off -fno-math-errno)
add_compile_definitions(FMT_HEADER_ONLY FMT_DEPRECATED_HEAVY_CORE XXH_INLINE_ALL)
include_directories(${root}/src ${root}/tests)

add_library(gmock STATIC /usr/src/googletest/googletest/src/gtest-all.cc /usr/src/googletest/googlemock/src/gmock-all.cc
            /usr/src/googletest/googlemock/src/gmock_main.cc)
target_include_directories(gmock SYSTEM PUBLIC /usr/src/googletest/googletest/include
                           /usr/src/googletest/googlemock/include
                           PRIVATE /usr/src/googletest/googletest /usr/src/googletest/googlemock)
target_compile_options(gmock PRIVATE -w -O0)

foreach(module base format backend experts model)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}/src/${module}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/src/backend/(cuda|vulkan)/")
  add_library(coppice_${module} STATIC ${sources})
  target_link_libraries(coppice_${module} PUBLIC ${previous})
  set(previous coppice_${module})

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}/tests/${module}/*.cpp)
  list(FILTER sources EXCLUDE REGEX /tests/backend/emulated/)
  add_executable(test_${module} ${sources})
  target_link_libraries(test_${module} PRIVATE coppice_${module} gmock)
  target_compile_options(test_${module} PRIVATE -O0)
endforeach()
target_compile_options(coppice_experts PRIVATE -O1)
target_compile_options(coppice_model PRIVATE -O1)
include(${root}/src/platform.cmake)

add_executable(arm_product ${root}/bench/arm_product.cpp)
target_link_libraries(arm_product PRIVATE coppice_backend)
