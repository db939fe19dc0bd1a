# Of the sources written for one system or one instruction set, leaves out those that this build cannot use.
function(coppice_leave_out)
  file(GLOB sources ${ARGN})
  set_source_files_properties(${sources} PROPERTIES HEADER_FILE_ONLY ON)
endfunction()

if(WIN32)
  set(own windows)
elseif(IOS)
  set(own posix apple ios)
  coppice_leave_out(${CMAKE_CURRENT_LIST_DIR}/base/posix/console.cpp ${CMAKE_CURRENT_LIST_DIR}/base/posix/folders.cpp)
elseif(APPLE)
  set(own posix apple macos)
else()
  set(own posix linux)
endif()
foreach(folder posix linux apple macos ios windows)
  if(NOT folder IN_LIST own)
    coppice_leave_out(${CMAKE_CURRENT_LIST_DIR}/base/${folder}/*.cpp)
  endif()
endforeach()

# Each instruction set's kernels are compiled alone, with its flags; the rest of the binary stays portable.
function(coppice_kernels folder processors)
  set(source ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/backend/cpu/${folder}/kernels.cpp)
  set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "${ARGN}")
  if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES ${processors})
    coppice_leave_out(${source})
  endif()
endfunction()
coppice_kernels(portable .* $<$<CONFIG:Release>:-O2>) # GCC takes four times as long over it at -O3.

set(x86 "x86_64|AMD64")
coppice_kernels(avx2 ${x86} -mavx2 -mfma -mf16c)
coppice_kernels(avx_vnni ${x86} -mavx2 -mfma -mf16c -mavxvnni)
coppice_kernels(avx512 ${x86} -mavx512f -mavx512bw -mavx512vl -mavx512dq -mfma -mf16c)
coppice_kernels(avx512_vnni ${x86} -mavx512f -mavx512bw -mavx512vl -mavx512dq -mavx512vnni -mfma -mf16c)

# GCC schedules before it allots registers, and so moves loads up until they spill.
set(arm "aarch64|arm64")
set(unscheduled $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns> $<$<CONFIG:Emulated>:-O3>)
coppice_kernels(neon ${arm} ${unscheduled})
coppice_kernels(neon_dot ${arm} ${unscheduled} -march=armv8.2-a+dotprod)
coppice_kernels(neon_i8mm ${arm} ${unscheduled} -march=armv8.2-a+dotprod+i8mm)
if(WIN32)
  target_link_options(coppice_base INTERFACE LINKER:--undefined=_wopendir) # Ours, in folder_listing.cpp.
endif()
