# Each module uses only those above it.
coppice_module(base $<IF:$<BOOL:${COPPICE_OTHER_STDLIB}>,fmt::fmt-header-only,fmt::fmt> nlohmann_json::nlohmann_json
               Threads::Threads ${CMAKE_DL_LIBS} $<$<PLATFORM_ID:Windows>:ws2_32$<SEMICOLON>iphlpapi>)
coppice_module(format coppice_base PkgConfig::XXHASH OpenSSL::Crypto)
coppice_module(text coppice_format PkgConfig::PCRE2 PkgConfig::UTF8PROC)
coppice_module(backend coppice_format)
coppice_module(experts coppice_backend)
coppice_module(model coppice_experts)
coppice_module(vision coppice_model PkgConfig::PICTURES)
coppice_module(decode coppice_model)
coppice_module(benchmark coppice_decode)
coppice_module(plan coppice_decode)
coppice_module(engine coppice_plan coppice_text coppice_vision)
coppice_module(calibration coppice_model coppice_text)
coppice_module(store coppice_calibration coppice_plan CURL::libcurl)
coppice_module(api coppice_engine coppice_store)

# From fmt 12.2, its light header has fmt::format only on request.
target_compile_definitions(coppice_base PUBLIC FMT_DEPRECATED_HEAVY_CORE)

# These have no long loops over arrays, which are all that -O3 speeds up, and it is slower to compile.
foreach(module text experts model benchmark plan engine api)
  target_compile_options(coppice_${module} PRIVATE $<$<CONFIG:Release>:-O2>)
endforeach()
# No request or token runs through it, and it compiles in half the time.
target_compile_options(coppice_store PRIVATE $<$<CONFIG:Release>:-O1>)

if(HWLOC_FOUND)
  target_link_libraries(coppice_backend PUBLIC PkgConfig::HWLOC)
  target_compile_definitions(coppice_backend PUBLIC COPPICE_HAS_HWLOC)
endif()
coppice_cuda(coppice_backend ${CMAKE_CURRENT_SOURCE_DIR}/backend/cuda)
coppice_vulkan(coppice_backend ${CMAKE_CURRENT_SOURCE_DIR}/backend/vulkan)

# A stored prefix is used only by a build that computes the same bits.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS backend/* format/* model/* vision/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
set(hash "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_SYSTEM_NAME} ${CUDAToolkit_VERSION}")
foreach(source ${sources})
  file(SHA256 ${source} own)
  string(SHA256 hash "${hash}${own}")
endforeach()
file(CONFIGURE OUTPUT sources_hash.cpp CONTENT "namespace coppice { extern const char* const kKernelSourcesHash = \"@hash@\"; }\n")
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/sources_hash.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_sources(coppice_engine PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/sources_hash.cpp)

coppice_embed(calibration sample_text.txt)
coppice_embed(store catalogue.json)

include(platform.cmake)
