# conda-forge's mingw-w64. Debian 12's GCC garbles paths that are not ASCII, and its atomics lose wake-ups.
include(${CMAKE_CURRENT_LIST_DIR}/prefix.cmake)
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER ${work}/windows/compiler/bin/x86_64-w64-mingw32-gcc)
set(CMAKE_CXX_COMPILER ${work}/windows/compiler/bin/x86_64-w64-mingw32-g++)
set(CMAKE_RC_COMPILER ${work}/windows/compiler/bin/x86_64-w64-mingw32-windres)
set(CMAKE_CROSSCOMPILING_EMULATOR wine)
# The programs and the library hold GCC's runtime and the small libraries.
set(CMAKE_CXX_FLAGS_INIT "-DUTF8PROC_STATIC -DCMARK_GFM_STATIC_DEFINE -DCMARK_GFM_EXTENSIONS_STATIC_DEFINE")
string(APPEND CMAKE_CXX_FLAGS_INIT " -Wno-dangling-reference -Wno-free-nonheap-object") # GCC 15 gives false ones.
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
set(CMAKE_SHARED_LINKER_FLAGS_INIT -static)
set(CMAKE_PREFIX_PATH /)
coppice_look_only_in(${work}/windows/prefix/Library)
