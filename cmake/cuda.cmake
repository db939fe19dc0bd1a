option(COPPICE_CUDA "Build the CUDA backend if nvcc is found" ON)

if(COPPICE_CUDA)
  find_package(CUDAToolkit 12.3 QUIET)
endif()

# RTX 50 cards get code of their own, since a driver that is older than the toolkit refuses its PTX.
set(architectures 80 90)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND architectures 120)
endif()
set(COPPICE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "Compute capabilities to compile for; others use the PTX of 8.0")

# coppice_cuda(TARGET FOLDER) compiles FOLDER's kernels into the target, or else leaves the folder's C++ out of it.
# nvcc is run by a plain command, so that the C++ tools that read compile_commands.json never meet its flags.
function(coppice_cuda target folder)
  if(NOT COPPICE_CUDA OR NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
    message(STATUS "Building without the CUDA backend")
    file(GLOB sources ${folder}/*.cpp)
    set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ON)
    return()
  endif()
  set_source_files_properties(${folder}/../without_cuda.cpp PROPERTIES HEADER_FILE_ONLY ON)
  # As in the C++, only the code may say where a product and a sum are fused.
  set(flags -std=c++20 -O2 --threads=0 -fmad=false -diag-suppress=554 -Xcompiler=-fPIC,-Wall,-Wextra -I${PROJECT_SOURCE_DIR}/src
            "-DCOPPICE_ANY_DEVICE=__host__ __device__")
  foreach(architecture ${COPPICE_CUDA_ARCHITECTURES})
    # Some of 9.0's instructions are for that generation alone, and so stay out of the PTX.
    string(REGEX REPLACE "^90$" "90a" architecture ${architecture})
    list(APPEND flags -gencode=arch=compute_${architecture},code=sm_${architecture})
  endforeach()
  list(APPEND flags -gencode=arch=compute_80,code=compute_80)

  # One unit, since nvcc spends longer on the headers than on most of the files.
  file(GLOB kernels CONFIGURE_DEPENDS ${folder}/*.cu)
  list(TRANSFORM kernels REPLACE "(.+)" "#include \"\\1\"")
  list(JOIN kernels "\n" includes)
  set(unit ${CMAKE_CURRENT_BINARY_DIR}/kernels.cu)
  file(CONFIGURE OUTPUT ${unit} CONTENT "@includes@\n" @ONLY)
  add_custom_command(OUTPUT ${unit}.o DEPENDS ${unit} DEPFILE ${unit}.d COMMENT "Building the CUDA kernels"
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${flags} -MD -MF ${unit}.d -c ${unit} -o ${unit}.o VERBATIM)
  target_sources(${target} PRIVATE ${unit}.o)
  # The static runtime looks for the driver only when it is first called, so the program starts without one.
  target_link_libraries(${target} PUBLIC CUDA::cudart_static)
  target_compile_definitions(${target} PUBLIC COPPICE_HAS_CUDA)
endfunction()
