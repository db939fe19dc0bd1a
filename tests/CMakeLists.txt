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
    add_test(NAME ${module} COMMAND test_${module})
  endif()
endforeach()

target_link_libraries(test_decode PRIVATE coppice_benchmark)
target_link_libraries(test_engine PRIVATE coppice_benchmark)

if(APPLE)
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
