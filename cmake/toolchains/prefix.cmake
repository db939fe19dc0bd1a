# What the toolchains share. scripts/toolchains.sh puts a system's libraries in build/SYSTEM/prefix.
cmake_path(SET work NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../build)

# coppice_look_only_in(FOLDER) keeps this machine's own libraries and headers out of the build.
macro(coppice_look_only_in folder)
  set(CMAKE_FIND_ROOT_PATH ${folder})
  set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
  set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
  set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
  set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
  set(ENV{PKG_CONFIG_LIBDIR} ${folder}/lib/pkgconfig)
endmacro()
