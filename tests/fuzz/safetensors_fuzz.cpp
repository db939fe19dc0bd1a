// Reads the input as a safetensors index, and as the header of a file with 0 to 32 bytes of data.

#include <cstdlib>

#include "base/error.h"
#include "format/safetensors.h"

namespace coppice {
namespace {

void fuzz_index(std::string_view input) {
  for (const auto& placed : parse_safetensors_index(input, "input")) {
    if (placed.second.find('/') != std::string::npos || placed.second.find('\0') != std::string::npos) std::abort();
  }
}

void fuzz_prefix(std::string_view input) {
  if (safetensors_header_size(input.substr(0, kSafetensorsPrefixBytes), input.size(), "input") > input.size()) {
    std::abort();
  }
}

// The data's size follows the input's, so that a mutation can reach any of them.
void fuzz_header(std::string_view input) {
  const std::vector<std::byte> file(kSafetensorsPrefixBytes + input.size() + input.size() % 33);
  for (const SafetensorsTensor& tensor : parse_safetensors_header(input, file.size(), "input")) {
    if (tensor.offset > file.size() || tensor.size > file.size() - tensor.offset) std::abort();
    const std::optional<FloatType> type = parse_float_type(tensor.type);
    if (!type) continue;
    uint64_t count = 1;
    for (const uint64_t side : tensor.shape) count *= side;
    std::vector<float> values(count);
    widen_floats(*type, std::span(file).subspan(tensor.offset, tensor.size), values);
  }
}

}  // namespace
}  // namespace coppice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const auto fuzz : {coppice::fuzz_index, coppice::fuzz_prefix, coppice::fuzz_header}) {
    try {
      fuzz({reinterpret_cast<const char*>(data), size});
    } catch (const coppice::Error&) {
      // A refusal is the right answer to most inputs.
    }
  }
  return 0;
}
