# For mingw-w64. A program's stack is as large as on Linux.
add_compile_definitions(_WIN32_WINNT=0x0A00)
# The server peeks at its sockets, which completion ports cannot.
add_compile_definitions(BOOST_ASIO_DISABLE_IOCP)
# GCC does not align the stack for wide vectors there.
add_compile_options(-Wa,-mbig-obj $<$<CXX_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
add_link_options(LINKER:--stack,8388608)
