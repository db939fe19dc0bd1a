#pragma once

#include <string_view>

#include "base/sampling_options.h"

// llama-server's names for the steps of sampling.
namespace coppice {

// In their usual order, which is that of SamplerStep.
inline constexpr std::string_view kSamplerNames[] = {"penalties", "dry",   "top_n_sigma", "top_k",       "typ_p",
                                                     "top_p",     "min_p", "xtc",         "temperature", "adaptive_p"};

// Each of these skips a step that it does not know, as llama-server does, and one that comes a second time.
std::vector<SamplerStep> steps_named(const std::vector<std::string>& names);
std::vector<SamplerStep> steps_of_letters(std::string_view letters);  // Such as "kpmt".

}  // namespace coppice
