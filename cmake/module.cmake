# coppice_module(NAME LIBRARY...) makes the static library coppice_NAME from every source under src/NAME.
function(coppice_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  add_library(coppice_${name} STATIC ${sources})
  target_include_directories(coppice_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(coppice_${name} PUBLIC ${ARGN})
endfunction()

# coppice_embed(MODULE FILE) lets the module include "MODULE/FILE.inc": the text of src/MODULE/FILE as a string literal.
function(coppice_embed module file)
  set(source ${PROJECT_SOURCE_DIR}/src/${module}/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/${module}/${file}.inc CONTENT [[R"embedded(@text@)embedded"
]] @ONLY)
  target_include_directories(coppice_${module} PRIVATE ${PROJECT_BINARY_DIR}/embedded)
endfunction()
