add_executable(fit_edges fit_edges.cpp)
target_compile_options(fit_edges PRIVATE -O0) # The libraries do the work.
target_link_libraries(fit_edges PRIVATE coppice_decode coppice_store)
