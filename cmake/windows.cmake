# For mingw-w64. The programs and the library hold GCC's runtime, and a program's stack is as large as on Linux.
add_compile_definitions(_WIN32_WINNT=0x0A00 NOMINMAX WIN32_LEAN_AND_MEAN NOGDI UTF8PROC_STATIC CMARK_GFM_STATIC_DEFINE
                        CMARK_GFM_EXTENSIONS_STATIC_DEFINE)
# The server peeks at its sockets, which completion ports cannot.
add_compile_definitions(BOOST_ASIO_DISABLE_IOCP)
# GCC does not align the stack for wide vectors there.
add_compile_options(-Wa,-mbig-obj $<$<CXX_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
add_link_options(-static LINKER:--stack,8388608)
