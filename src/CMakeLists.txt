# Each module uses only those above it.
coppice_module(base fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
coppice_module(format coppice_base PkgConfig::XXHASH)
coppice_module(text coppice_base PkgConfig::PCRE2 PkgConfig::UTF8PROC xgrammar)
coppice_module(backend coppice_format)
coppice_module(experts coppice_backend)
coppice_module(model coppice_experts)
coppice_module(decode coppice_model)
coppice_module(engine coppice_decode coppice_text)
coppice_module(calibration coppice_model coppice_text ${CMAKE_DL_LIBS})
coppice_module(store coppice_calibration CURL::libcurl OpenSSL::Crypto)
coppice_module(api coppice_engine coppice_store)

# These only direct the work of others, and compile in half the time.
foreach(module experts model engine store api)
  target_compile_options(coppice_${module} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

coppice_cuda(coppice_backend ${CMAKE_CURRENT_SOURCE_DIR}/backend/cuda)

coppice_embed(calibration sample_text.txt)
coppice_embed(store catalogue.json)

# Each instruction set's kernels are compiled alone, with its flags; the rest of the binary stays portable.
function(coppice_kernels folder)
  set_source_files_properties(backend/cpu/${folder}/kernels.cpp PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "${ARGN}")
  if(ARGN AND NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set_source_files_properties(backend/cpu/${folder}/kernels.cpp PROPERTIES HEADER_FILE_ONLY ON)
  endif()
endfunction()
coppice_kernels(portable)
coppice_kernels(avx2 -mavx2 -mfma -mf16c)
coppice_kernels(avx_vnni -mavx2 -mfma -mf16c -mavxvnni)
coppice_kernels(avx512 -mavx512f -mavx512bw -mavx512vl -mavx512dq -mfma -mf16c)
coppice_kernels(avx512_vnni -mavx512f -mavx512bw -mavx512vl -mavx512dq -mavx512vnni -mfma -mf16c)
