if(COPPICE_OTHER_STDLIB)
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
else()
  find_package(GTest REQUIRED)
endif()

add_custom_target(unit_tests)

# tests/MODULE/*.cpp becomes the GoogleTest program test_MODULE.
foreach(module base format text backend experts model decode plan engine calibration store api)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${module}/*.cpp)
  if(sources)
    add_executable(test_${module} ${sources})
    target_include_directories(test_${module} PRIVATE .)
    target_link_libraries(test_${module} PRIVATE coppice_${module} GTest::gmock GTest::gtest_main)
    target_compile_options(test_${module} PRIVATE -O0) # Halves the time to compile them.
    add_dependencies(unit_tests test_${module})
    add_test(NAME ${module} COMMAND test_${module} --gtest_filter=-Vulkan*)
  endif()
endforeach()

# The tests on Vulkan run under the validation layers. lavapipe's subgroups have as many floats as its vectors do. It
# takes a second to compile each pipeline, so a subgroup size gets the device either as it is or flipped.
function(vulkan_test module subgroup filter)
  set(name vulkan_${module}_${subgroup})
  math(EXPR bits "32 * ${subgroup}")
  add_test(NAME ${name} COMMAND test_${module} --gtest_filter=${filter})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/cache/${subgroup}) # Mesa keeps no shaders without it.
  set(environment LP_NATIVE_VECTOR_WIDTH=${bits} VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
                  XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/cache/${subgroup})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" RESOURCE_LOCK subgroup_${subgroup} COST ${subgroup}
                       FAIL_REGULAR_EXPRESSION "Validation (Error|Warning);NOT RUN: the tests on Vulkan")
endfunction()

if(TARGET shaders AND NOT CMAKE_CROSSCOMPILING)
  foreach(module backend model decode engine)
    vulkan_test(${module} 8 Vulkan*-*lipped*)
  endforeach()
  foreach(module backend model engine)
    vulkan_test(${module} 4 Vulkan*lipped*)
  endforeach()
  # The products have no subgroup operation, and the most pipelines, so only a few of their tests run a third time.
  vulkan_test(backend 16 Vulkan*lipped*-*AtOddSizes*:*Overflow*:*InAnyCompany*:*ManyExperts*:*Wanted*)
  vulkan_test(model 16 VulkanFlipped*/q4:VulkanFlipped*/delta_net:VulkanFlipped*/window)
endif()

target_link_libraries(test_decode PRIVATE coppice_benchmark)
target_link_libraries(test_engine PRIVATE coppice_benchmark)

if(NOT LINUX)
  file(GLOB sources base/linux/*.cpp)
  set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ON)
endif()

# The VNNI kernels, built once more on emulated intrinsics.
set_source_files_properties(backend/emulated/avx512_vnni.cpp PROPERTIES COMPILE_OPTIONS "-O1;-Wno-psabi")
set_source_files_properties(backend/emulated/avx_vnni.cpp PROPERTIES COMPILE_OPTIONS "-O1;-mavx2;-mfma;-mf16c")
set(emulated backend/emulated/avx512_vnni.cpp backend/emulated/avx_vnni.cpp)
set_source_files_properties(${emulated} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(${emulated} PROPERTIES HEADER_FILE_ONLY ON)
endif()

# tests/probes/MODULE/NAME.cpp becomes probe_NAME, through which the Python tests compare a module with its oracle.
file(GLOB probes CONFIGURE_DEPENDS probes/*/*.cpp)
foreach(source ${probes})
  cmake_path(GET source STEM name)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME module)
  add_executable(probe_${name} ${source})
  target_compile_options(probe_${name} PRIVATE $<$<CONFIG:Release>:-O1>) # Only glue, and quicker to compile.
  target_link_libraries(probe_${name} PRIVATE coppice_${module})
endforeach()
