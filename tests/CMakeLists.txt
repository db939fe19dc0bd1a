find_package(GTest REQUIRED)
find_path(SIMDE_INCLUDE_DIR simde/simde-common.h)

add_custom_target(unit_tests)

# tests/MODULE/*.cpp becomes the GoogleTest program test_MODULE.
foreach(module base format text backend model decode engine store api)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${module}/*.cpp)
  if(sources)
    add_executable(test_${module} ${sources})
    target_include_directories(test_${module} PRIVATE .)
    target_link_libraries(test_${module} PRIVATE coppice_${module} GTest::gmock GTest::gtest_main)
    add_dependencies(unit_tests test_${module})
    add_test(NAME ${module} COMMAND test_${module})
  endif()
endforeach()
if(TARGET test_backend AND SIMDE_INCLUDE_DIR)
  target_include_directories(test_backend SYSTEM PRIVATE ${SIMDE_INCLUDE_DIR})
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
