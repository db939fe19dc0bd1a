#pragma once

#include <array>

#include "model/families/config.h"
#include "model/family.h"

namespace coppice {

ImportPlan plan_llama(const Config& config);

struct Family {
  std::string_view model_type;  // As config.json has it.
  ImportPlan (*plan)(const Config&);
};

inline constexpr std::array kFamilies = {Family{"llama", plan_llama}};

}  // namespace coppice
