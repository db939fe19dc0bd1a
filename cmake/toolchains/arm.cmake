# Debian's cross-compiler for 64-bit Arm, with Debian's libraries. Pages under qemu are 16 KiB, as on Apple's processors.
include(${CMAKE_CURRENT_LIST_DIR}/prefix.cmake)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_SYSROOT ${work}/arm/prefix)
# The compiler has headers of another release of glibc, which must not mix with these.
set(CMAKE_CXX_FLAGS_INIT "-Wno-psabi -isystem ${CMAKE_SYSROOT}/usr/include/aarch64-linux-gnu -isystem ${CMAKE_SYSROOT}/usr/include")
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu max,sve=off -p 16384 -L ${CMAKE_SYSROOT})
coppice_look_only_in(${CMAKE_SYSROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
