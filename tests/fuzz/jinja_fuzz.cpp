// The input is a template. It must render or be refused, and what it renders must have sound literal ranges.

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/jinja/template.h"

namespace {

// Only the data holds this byte, so it must be literal wherever it comes out.
constexpr char kDataByte = '@';

void check_ranges(const coppice::PromptText& prompt, bool template_can_spell_data) {
  std::string markup = prompt.text;
  size_t previous_end = 0;
  for (const auto& [begin, end] : prompt.literal_ranges) {
    if (begin < previous_end || begin >= end || end > markup.size()) std::abort();
    std::fill(markup.begin() + begin, markup.begin() + end, ' ');
    previous_end = end;
  }
  if (!template_can_spell_data && markup.find(kDataByte) != std::string::npos) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const coppice::Json kMessages = coppice::Json::parse(R"([
      {"role": "system", "content": " Be @ brief.\n"}, {"role": "user", "content": "Größe @ 🦊 {} %s"},
      {"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "f@", "arguments": {"@": [1, 2.5]}}}]}])");
  const std::string_view source(reinterpret_cast<const char*>(data), size);
  coppice::jinja::Context context;
  context.markup = {{"bos_token", "<s>"}};
  context.data = {{"messages", &kMessages}};
  context.limits = {.steps = 20'000, .memory_bytes = 1 << 20, .output_bytes = 1 << 16};
  try {
    check_ranges(coppice::jinja::Template(source).render(context), source.find_first_of("@\\") != source.npos);
  } catch (const coppice::Error&) {
  }
  return 0;
}
