#include "backend/vulkan/pipelines.h"

#include <fmt/core.h>

#include "backend/vulkan/matrices.h"
#include "base/finally.h"
#include "format/cache_files.h"

namespace coppice::vulkan {

Pipelines::Pipelines(VkDevice device, uint64_t identity)
    : device_(device), file_name_(fmt::format("pipelines-{:016x}", identity)) {
  const VkPushConstantRange arguments{VK_SHADER_STAGE_COMPUTE_BIT, 0, kMostArgumentBytes};
  auto layout = typed<VkPipelineLayoutCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
  layout.pushConstantRangeCount = 1;
  layout.pPushConstantRanges = &arguments;
  check(vkCreatePipelineLayout(device_, &layout, nullptr, &layout_), "starting");

  const std::string saved = read_cached(file_name_);
  auto cache = typed<VkPipelineCacheCreateInfo>(VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO);
  cache.initialDataSize = saved_bytes_ = saved.size();
  cache.pInitialData = saved.data();
  if (vkCreatePipelineCache(device_, &cache, nullptr, &cache_) != VK_SUCCESS) cache_ = VK_NULL_HANDLE;
}

Pipelines::~Pipelines() {
  if (has_unsaved_) save();
  for (const auto& [kernel, pipeline] : compiled_) vkDestroyPipeline(device_, pipeline, nullptr);
  vkDestroyPipelineCache(device_, cache_, nullptr);
  vkDestroyPipelineLayout(device_, layout_, nullptr);
}

VkPipeline Pipelines::get(const Kernel& kernel) {
  const std::lock_guard lock(mutex_);
  if (const auto known = compiled_.find(kernel); known != compiled_.end()) return known->second;
  has_unsaved_ = true;
  return compiled_.emplace(kernel, compile(kernel)).first->second;
}

VkPipeline Pipelines::compile(const Kernel& kernel) {
  std::span<const uint32_t> code = spirv_of(kernel.shader);
  std::vector<uint32_t> translated;
  if (kernel.shader == Shader::kMatrixProduct) code = translated = with_khr_matrices(code);
  auto source = typed<VkShaderModuleCreateInfo>(VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
  source.codeSize = code.size_bytes();
  source.pCode = code.data();
  VkShaderModule module = VK_NULL_HANDLE;
  check(vkCreateShaderModule(device_, &source, nullptr, &module), "compiling a shader");
  const Finally discard([&] { vkDestroyShaderModule(device_, module, nullptr); });

  std::vector<int32_t> values(kernel.constants.begin(), kernel.constants.end());
  values.push_back(kernel.aligned ? 1 : 0);
  std::vector<VkSpecializationMapEntry> entries;
  for (uint32_t id = 0; id < values.size(); ++id) entries.push_back({id, 4 * id, 4});
  const VkSpecializationInfo constants{static_cast<uint32_t>(entries.size()), entries.data(), 4 * values.size(),
                                       values.data()};
  auto info = typed<VkComputePipelineCreateInfo>(VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  info.stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                nullptr,
                0,
                VK_SHADER_STAGE_COMPUTE_BIT,
                module,
                "main",
                &constants};
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size{
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, nullptr, kernel.subgroup_size};
  if (kernel.subgroup_size > 0) {
    info.stage.pNext = &size;
    info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  }
  info.layout = layout_;
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(vkCreateComputePipelines(device_, cache_, 1, &info, nullptr, &pipeline), "compiling a shader");
  return pipeline;
}

void Pipelines::save_now_and_then() {
  if (!has_unsaved_) return;
  const std::lock_guard lock(mutex_);
  if (since_saved_.seconds() > 1) save();
}

void Pipelines::save() {
  has_unsaved_ = false;
  since_saved_ = {};
  size_t size = 0;
  if (cache_ == VK_NULL_HANDLE || vkGetPipelineCacheData(device_, cache_, &size, nullptr) != VK_SUCCESS) return;
  if (size == saved_bytes_) return;
  std::string data(size, '\0');
  if (vkGetPipelineCacheData(device_, cache_, &size, data.data()) != VK_SUCCESS) return;
  write_cached(file_name_, std::string_view(data).substr(0, size));
  saved_bytes_ = size;
}

}  // namespace coppice::vulkan
