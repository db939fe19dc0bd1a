find_package(Boost 1.81 CONFIG REQUIRED)
find_path(CMARK_INCLUDE_DIR cmark-gfm-core-extensions.h REQUIRED)
find_library(CMARK_LIBRARY cmark-gfm REQUIRED)
find_library(CMARK_EXTENSIONS_LIBRARY cmark-gfm-extensions REQUIRED)

# The chat page's files become a table of names and texts.
file(GLOB web_files CONFIGURE_DEPENDS ../web/*.html ../web/*.css ../web/*.js ../web/*.svg)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${web_files})
foreach(file ${web_files})
  cmake_path(GET file FILENAME name)
  file(READ ${file} text)
  string(APPEND table "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/server/web.inc CONTENT "@table@" @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(coppice_server STATIC ${sources})
target_include_directories(coppice_server PUBLIC .. PRIVATE ${PROJECT_BINARY_DIR}/embedded ${CMARK_INCLUDE_DIR})
target_link_libraries(coppice_server PUBLIC coppice_api PRIVATE Boost::headers ${CMARK_EXTENSIONS_LIBRARY} ${CMARK_LIBRARY})
# Little time is spent in this code, and it compiles in a third of the time.
target_compile_options(coppice_server PRIVATE $<$<CONFIG:Release>:-Og>)
set_source_files_properties(http/listener.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
