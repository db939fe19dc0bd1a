# conda-forge's GCC and libraries, which need no more than glibc 2.28.
include(${CMAKE_CURRENT_LIST_DIR}/prefix.cmake)
set(CMAKE_CXX_COMPILER ${work}/linux/prefix/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_STRIP ${work}/linux/prefix/bin/x86_64-conda-linux-gnu-strip CACHE FILEPATH "")
set(CMAKE_PREFIX_PATH /)
set(CMAKE_CXX_FLAGS_INIT "-Wno-dangling-reference -Wno-array-bounds") # GCC 14 gives false ones.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc")
set(CMAKE_SHARED_LINKER_FLAGS_INIT ${CMAKE_EXE_LINKER_FLAGS_INIT})
coppice_look_only_in(${work}/linux/prefix)
