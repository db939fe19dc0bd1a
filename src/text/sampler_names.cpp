#include "text/sampler_names.h"

#include <algorithm>

namespace coppice {
namespace {

constexpr std::string_view kSamplerLetters = "edskypmxta";  // In the order of kSamplerNames.
constexpr std::pair<std::string_view, std::string_view> kOtherSamplerNames[] = {
    {"nucleus", "top_p"}, {"typical_p", "typ_p"}, {"typical", "typ_p"}, {"typ", "typ_p"}, {"temp", "temperature"}};

void add_sampler_step(std::vector<SamplerStep>& steps, size_t index) {
  if (index >= std::size(kSamplerNames)) return;
  const auto step = static_cast<SamplerStep>(index);
  if (std::ranges::count(steps, step) == 0) steps.push_back(step);
}

}  // namespace

std::vector<SamplerStep> steps_named(const std::vector<std::string>& names) {
  std::vector<SamplerStep> steps;
  for (std::string name : names) {
    std::ranges::replace(name, '-', '_');
    for (const auto& [other, usual] : kOtherSamplerNames) {
      if (name == other) name = usual;
    }
    add_sampler_step(steps, std::ranges::find(kSamplerNames, name) - std::begin(kSamplerNames));
  }
  return steps;
}

std::vector<SamplerStep> steps_of_letters(std::string_view letters) {
  std::vector<SamplerStep> steps;
  for (const char letter : letters) add_sampler_step(steps, kSamplerLetters.find(letter));
  return steps;
}

}  // namespace coppice
