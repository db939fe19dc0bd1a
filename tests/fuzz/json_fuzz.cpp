// Whatever both parse_json and the library accept must come out the same from each.

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  try {
    const std::string ours = coppice::parse_json(text, "input").dump();
    const coppice::Json theirs = coppice::Json::parse(text, nullptr, false);
    // Only half a surrogate pair is accepted here and not there.
    if (theirs.is_discarded() ? text.find("\\u") == std::string::npos : ours != theirs.dump()) {
      std::abort();
    }
  } catch (const coppice::Error&) {
  }
  return 0;
}
