# Debian's mingw-w64. Its GCC reads a path's narrow strings as UTF-8, whatever the code page.
include(${CMAKE_CURRENT_LIST_DIR}/prefix.cmake)
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)
set(CMAKE_CROSSCOMPILING_EMULATOR wine)
# The programs and the library hold GCC's runtime and the small libraries.
set(CMAKE_CXX_FLAGS_INIT "-DUTF8PROC_STATIC -DCMARK_GFM_STATIC_DEFINE -DCMARK_GFM_EXTENSIONS_STATIC_DEFINE")
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
set(CMAKE_SHARED_LINKER_FLAGS_INIT -static)
set(CMAKE_PREFIX_PATH /)
coppice_look_only_in(${work}/windows/prefix/Library)
