// The input is a grammar in GBNF. It must be refused or followed, within bounds.

#include "base/error.h"
#include "fuzz/grammar_walk.h"
#include "text/chat_request.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  coppice::ChatRequest request;
  request.grammar.assign(reinterpret_cast<const char*>(data), size);
  coppice::walk_grammar({request, nullptr, {}, {}, coppice::ThoughtState::kClosed}, size);
  return 0;
} catch (const coppice::Error&) {
  return 0;
}
