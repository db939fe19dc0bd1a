// Reads the input as a tekken.json, whose tokens must then spell a text exactly.

#include <cstdlib>

#include "base/error.h"
#include "text/tokenizer.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    const coppice::Tokenizer read =
        coppice::Tokenizer::from_tekken({reinterpret_cast<const char*>(data), size}, "input").first;
    const auto tokenizer = coppice::Tokenizer::deserialize(read.serialize(), "tables");
    const std::string text = "abab <s> a  b12 e\u0301 \u8A9E\n";
    std::string spelt;
    for (const coppice::TokenId id : tokenizer.encode(text, false)) spelt += tokenizer.piece(id);
    if (spelt != text) std::abort();
  } catch (const coppice::Error&) {
    // A refusal is the right answer to most inputs.
  }
  return 0;
}
