# The C interface is part of src/api. Here it becomes libcoppice, and goes into the Python and Node packages.
target_include_directories(coppice_api PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(coppice_api PRIVATE COPPICE_VERSION="${PROJECT_VERSION}")

# Hides all that does not start with the prefix, even what the standard library's headers ask to have seen.
function(coppice_export_only target prefix)
  if(APPLE)
    file(CONFIGURE OUTPUT ${target}.exports CONTENT "_${prefix}*\n")
    target_link_options(${target} PRIVATE "LINKER:-exported_symbols_list,${CMAKE_CURRENT_BINARY_DIR}/${target}.exports")
  else()
    file(CONFIGURE OUTPUT ${target}.map CONTENT "{ global: ${prefix}*; local: *; };\n")
    target_link_options(${target} PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${target}.map")
  endif()
endfunction()

add_library(coppice_library SHARED $<TARGET_OBJECTS:coppice_api>)
target_link_libraries(coppice_library PRIVATE coppice_api)
target_include_directories(coppice_library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(coppice_library PROPERTIES OUTPUT_NAME coppice EXPORT_NAME coppice VERSION ${PROJECT_VERSION}
                      SOVERSION 0 INSTALL_NAME_DIR $<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR})
add_library(coppice::coppice ALIAS coppice_library)
coppice_export_only(coppice_library coppice_)

# `cmake --install build --component python --prefix FOLDER` writes FOLDER/coppice, as a wheel holds it.
install(DIRECTORY python/coppice DESTINATION . COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)
install(PROGRAMS $<TARGET_FILE:coppice_library> DESTINATION coppice RENAME libcoppice${CMAKE_SHARED_LIBRARY_SUFFIX}
        COMPONENT python EXCLUDE_FROM_ALL)
if(SKBUILD_SCRIPTS_DIR)
  install(TARGETS coppice DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python EXCLUDE_FROM_ALL)
endif()

find_program(NODE node)
if(NODE AND NOT WIN32 AND NOT CMAKE_TOOLCHAIN_FILE)
  file(REAL_PATH ${NODE} node)
  cmake_path(GET node PARENT_PATH node_bin)
  find_path(NODE_INCLUDE_DIR node_api.h HINTS ${node_bin}/../include PATH_SUFFIXES node)
endif()
if(NOT NODE_INCLUDE_DIR)
  message(STATUS "Building without the Node addon: found no node_api.h")
  add_custom_target(coppice_node COMMAND ${CMAKE_COMMAND} -E echo "Node's headers are missing; Debian's are in libnode-dev"
                    COMMAND ${CMAKE_COMMAND} -E false VERBATIM)
  return()
endif()

# It holds the whole library, since npm's archives cannot hold the links that a shared one comes with.
add_library(coppice_node MODULE node/addon.cpp)
target_include_directories(coppice_node SYSTEM PRIVATE ${NODE_INCLUDE_DIR})
target_link_libraries(coppice_node PRIVATE coppice_api)
target_link_options(coppice_node PRIVATE "$<$<PLATFORM_ID:Darwin>:LINKER:-undefined,dynamic_lookup>")
set_target_properties(coppice_node PROPERTIES OUTPUT_NAME coppice PREFIX "" SUFFIX .node)
coppice_export_only(coppice_node napi_register_module_)

# `cmake --install build --component node --prefix FOLDER` makes FOLDER the npm package.
set(in_package DESTINATION bindings/node COMPONENT node EXCLUDE_FROM_ALL)
install(TARGETS coppice_node ${in_package})
install(FILES node/embedder.js node/events.js node/index.js node/models.js node/native.js node/session.js node/types.d.ts
        ${in_package})
install(FILES ${PROJECT_SOURCE_DIR}/package.json DESTINATION . COMPONENT node EXCLUDE_FROM_ALL)
