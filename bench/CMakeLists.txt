add_executable(fit_edges fit_edges.cpp)
target_compile_options(fit_edges PRIVATE -O0) # The libraries do the work.
target_link_libraries(fit_edges PRIVATE coppice_decode coppice_store)

if(COPPICE_CUDA AND CUDAToolkit_FOUND)
  add_executable(gpu_passes gpu_passes.cpp)
  target_compile_options(gpu_passes PRIVATE -O0)
  target_link_libraries(gpu_passes PRIVATE coppice_model)
endif()
