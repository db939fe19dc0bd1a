// Whatever is taken for a repo must be safe to put in an address and in a path below Hugging Face's cache.

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "store/file_names.h"
#include "store/names.h"
#include "store/suggestions.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace coppice;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  suggest_any_model(text, {});
  try {
    const std::optional<SourceName> source = parse_hub_name(text);
    if (!source) return 0;
    const std::string& location = source->location;
    if (!is_inner_path(location) || std::ranges::count(location, '/') != 1 ||
        location.find_first_of("?#%@ ") != std::string::npos ||
        (!source->revision.empty() && !is_inner_path(source->revision))) {
      std::abort();
    }
  } catch (const Error&) {
    // A revision that could not be a branch is refused.
  }
  return 0;
}
