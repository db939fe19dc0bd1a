// Reads the input as a GGUF file: its header, the blocks of its tensors, the model it describes and its tokenizer.

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "format/gguf_file.h"
#include "format/gguf_types.h"
#include "model/family.h"
#include "store/import/gguf_tokenizer.h"

namespace coppice {
namespace {

void fuzz_tensors(std::string_view input) {
  const GgufHeader header = parse_gguf(input);
  for (const GgufTensor& tensor : header.tensors()) {
    if (tensor.offset > input.size() || tensor.size > input.size() - tensor.offset) std::abort();
    const GgufType* type = find_gguf_type(tensor.type);
    if (type == nullptr || type->floats) continue;
    const CodedValues values =
        decode_gguf_blocks(*type, std::as_bytes(std::span(input.substr(tensor.offset, tensor.size))));
    for (const uint8_t code : values.codes) {
      if (code >> type->bits != 0) std::abort();
    }
  }
}

void fuzz_plan(std::string_view input) {
  const GgufHeader header = parse_gguf(input);
  const Json architecture = header.settings("general.").value("architecture", Json());
  GgufFacts facts;
  if (architecture.is_string()) facts.architecture = architecture.get<std::string>();
  for (const GgufTensor& tensor : header.tensors()) facts.shapes[tensor.name] = tensor.shape;
  plan_gguf_import(facts, header.settings(facts.architecture + "."), "input");
}

void fuzz_tokenizer(std::string_view input) { read_gguf_tokenizer(parse_gguf(input)).encode("ab <s> 12\n", true); }

}  // namespace
}  // namespace coppice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const auto fuzz : {coppice::fuzz_tensors, coppice::fuzz_plan, coppice::fuzz_tokenizer}) {
    try {
      fuzz({reinterpret_cast<const char*>(data), size});
    } catch (const coppice::Error&) {
      // A refusal is the right answer to most inputs.
    }
  }
  return 0;
}
