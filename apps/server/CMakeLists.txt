find_package(Boost 1.81 CONFIG REQUIRED)
if(APPLE) # scripts/setup.sh leaves Homebrew's unlinked.
  list(APPEND CMAKE_PREFIX_PATH /opt/homebrew/opt/cmark-gfm /usr/local/opt/cmark-gfm)
endif()
find_path(CMARK_INCLUDE_DIR cmark-gfm-core-extensions.h REQUIRED)
find_library(CMARK_LIBRARY cmark-gfm REQUIRED)
find_library(CMARK_EXTENSIONS_LIBRARY cmark-gfm-extensions REQUIRED)

include(${PROJECT_SOURCE_DIR}/cmake/page.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(coppice_server STATIC ${sources})
target_include_directories(coppice_server PUBLIC .. PRIVATE ${PROJECT_BINARY_DIR}/embedded ${CMARK_INCLUDE_DIR})
target_link_libraries(coppice_server PUBLIC coppice_api PRIVATE Boost::headers $<$<PLATFORM_ID:Windows>:mswsock>
                      ${CMARK_EXTENSIONS_LIBRARY} ${CMARK_LIBRARY})
target_compile_options(coppice_server PRIVATE $<$<CONFIG:Release>:-O2>)
target_compile_definitions(coppice_server PRIVATE COPPICE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(http/listener.cpp app/page_files.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
