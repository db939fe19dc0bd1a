# XGrammar is in no system's packages, so it is built from its makers' source release, which pip fetches.
set(xgrammar_release xgrammar-0.2.9)
set(xgrammar_sha256 87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90)
set(COPPICE_DOWNLOADS ${PROJECT_SOURCE_DIR}/build/downloads CACHE PATH "Holds ${xgrammar_release}.tar.gz")
set(xgrammar ${COPPICE_DOWNLOADS}/${xgrammar_release})

function(coppice_fetch_xgrammar)
  file(LOCK ${COPPICE_DOWNLOADS} DIRECTORY GUARD FUNCTION)
  if(EXISTS ${xgrammar}/unpacked)
    return()
  endif()
  if(NOT EXISTS ${xgrammar}.tar.gz)
    find_program(PIP NAMES pip3 pip REQUIRED)
    string(REPLACE "-" "==" requirement ${xgrammar_release})
    file(WRITE ${COPPICE_DOWNLOADS}/requirements.txt "${requirement} --hash=sha256:${xgrammar_sha256}\n")
    # When pip itself runs this build, its PYTHONPATH hides pip.
    execute_process(COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH
                            ${PIP} download --quiet --no-deps --no-binary xgrammar -r requirements.txt
                    WORKING_DIRECTORY ${COPPICE_DOWNLOADS} COMMAND_ERROR_IS_FATAL ANY)
  endif()
  file(SHA256 ${xgrammar}.tar.gz found)
  if(NOT found STREQUAL xgrammar_sha256)
    message(FATAL_ERROR "${xgrammar}.tar.gz is not the pinned release; remove it and try again")
  endif()
  file(ARCHIVE_EXTRACT INPUT ${xgrammar}.tar.gz DESTINATION ${COPPICE_DOWNLOADS})
  file(TOUCH ${xgrammar}/unpacked)
endfunction()
coppice_fetch_xgrammar()

file(GLOB sources ${xgrammar}/cpp/*.cc ${xgrammar}/cpp/converter_ext/*.cc ${xgrammar}/cpp/support/*.cc)
add_library(xgrammar STATIC ${sources})
set_target_properties(xgrammar PROPERTIES CXX_STANDARD 17 UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(xgrammar SYSTEM PUBLIC ${xgrammar}/include ${xgrammar}/3rdparty/dlpack/include
                           PRIVATE ${xgrammar}/3rdparty/picojson)
target_compile_definitions(xgrammar PRIVATE XGRAMMAR_ENABLE_CPPTRACE=0)
target_precompile_headers(xgrammar PRIVATE <picojson.h> <algorithm> <functional> <optional> <sstream> <unordered_map>
                          <unordered_set> <variant> <xgrammar/xgrammar.h>)

# Only what runs for each token of the vocabulary is optimised, which halves the time to compile it.
target_compile_options(xgrammar PRIVATE -w -O0)
foreach(name earley_parser grammar_compiler grammar_matcher tokenizer_info)
  set_source_files_properties(${xgrammar}/cpp/${name}.cc PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
endforeach()
