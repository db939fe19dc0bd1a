find_package(CLI11 2.1 REQUIRED)
find_path(EDITLINE_INCLUDE_DIR histedit.h REQUIRED)
find_library(EDITLINE_LIBRARY edit REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(coppice ${sources})
target_include_directories(coppice PRIVATE .. ${EDITLINE_INCLUDE_DIR})
target_link_libraries(coppice PRIVATE coppice_server coppice_benchmark CLI11::CLI11 ${EDITLINE_LIBRARY})
target_compile_definitions(coppice PRIVATE COPPICE_VERSION="${PROJECT_VERSION}")
# The command line is parsed once, and CLI11 is slow to optimise.
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0)
