# The chat page's files and its two libraries become embedded/server/web.inc, a table of names and contents. The
# libraries are Debian's, or the makers' releases that scripts/setup.sh unpacks on other systems.
set(unpacked $ENV{HOME}/.cache/coppice-build)
find_path(COPPICE_KATEX_DIR katex.min.js PATHS /usr/share/javascript/katex ${unpacked}/katex
          DOC "KaTeX's folder, with katex.min.js, katex.min.css and fonts/" NO_CMAKE_FIND_ROOT_PATH REQUIRED)
find_path(COPPICE_PRISM_DIR components/prism-core.min.js PATHS /usr/share/nodejs/prismjs ${unpacked}/prism
          DOC "Prism's folder, with components/" NO_CMAKE_FIND_ROOT_PATH REQUIRED)

# Each comes after those that it extends.
set(prism_parts core markup css clike javascript typescript jsx tsx c cpp csharp objectivec java kotlin scala go rust swift
    dart zig python ruby perl lua r julia matlab haskell elixir erlang clojure ocaml markup-templating php bash batch
    powershell sql graphql json yaml toml ini markdown latex diff docker makefile cmake nginx hcl scss glsl)
list(TRANSFORM prism_parts REPLACE ".+" "${COPPICE_PRISM_DIR}/components/prism-\\0.min.js")

# add_page_file(NAME FILE...) joins the files, with line breaks between, under that name.
function(add_page_file name)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  foreach(file ${ARGN})
    file(READ ${file} digits HEX)
    string(REGEX REPLACE ".." "\\\\x\\0" escapes "${digits}")
    list(APPEND parts "${escapes}")
  endforeach()
  list(JOIN parts "\\n" content)
  set(table "${table}{\"${name}\", \"${content}\"sv},\n" PARENT_SCOPE)
endfunction()

set(web ${PROJECT_SOURCE_DIR}/apps/web)
file(GLOB names CONFIGURE_DEPENDS RELATIVE ${web} ${web}/*.html ${web}/*.css ${web}/*.js ${web}/*.svg)
foreach(name ${names})
  add_page_file(${name} ${web}/${name})
endforeach()
add_page_file(prism.js ${prism_parts})
add_page_file(katex.js ${COPPICE_KATEX_DIR}/katex.min.js)
add_page_file(katex.css ${COPPICE_KATEX_DIR}/katex.min.css)

file(GLOB fonts RELATIVE ${COPPICE_KATEX_DIR} ${COPPICE_KATEX_DIR}/fonts/*.woff2)
foreach(name ${fonts})
  add_page_file(${name} ${COPPICE_KATEX_DIR}/${name})
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded/server/web.inc CONTENT "@table@" @ONLY)
