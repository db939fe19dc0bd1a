// Reads the input as a file that torch.save wrote, and as a bare pickle.

#include <cstdlib>

#include "base/error.h"
#include "format/pickle.h"
#include "format/torch_file.h"

namespace coppice {
namespace {

void fuzz_archive(std::string_view input) {
  const auto read = [&](uint64_t begin, uint64_t end) {
    if (begin > end || end > input.size()) std::abort();
    return std::string(input.substr(begin, end - begin));
  };
  for (const SafetensorsTensor& tensor : read_torch_file(read, input.size(), "input").tensors) {
    read(tensor.offset, tensor.offset + tensor.size);
  }
}

void fuzz_pickle(std::string_view input) {
  const Pickle pickle = parse_pickle(input, "input");
  for (const Pickle::Object& object : pickle.objects) {
    for (const size_t item : object.items) {
      if (item >= pickle.objects.size()) std::abort();
    }
  }
}

}  // namespace
}  // namespace coppice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const auto fuzz : {coppice::fuzz_archive, coppice::fuzz_pickle}) {
    try {
      fuzz({reinterpret_cast<const char*>(data), size});
    } catch (const coppice::Error&) {
      // A refusal is the right answer to most inputs.
    }
  }
  return 0;
}
