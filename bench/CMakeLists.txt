add_executable(fit_edges fit_edges.cpp)
target_compile_options(fit_edges PRIVATE -O0) # The libraries do the work.
target_link_libraries(fit_edges PRIVATE coppice_benchmark coppice_store)

if(COPPICE_CUDA AND CUDAToolkit_FOUND)
  add_executable(gpu_limits gpu_limits.cpp)
  target_compile_options(gpu_limits PRIVATE -O0)
  target_link_libraries(gpu_limits PRIVATE coppice_backend)
endif()

add_executable(products EXCLUDE_FROM_ALL products.cpp)
target_link_libraries(products PRIVATE coppice_backend)

add_executable(arm_product EXCLUDE_FROM_ALL arm_product.cpp)
target_link_libraries(arm_product PRIVATE coppice_backend)
target_link_options(arm_product PRIVATE -no-pie) # scripts/count-arm looks its addresses up.
