// The input is a JSON Schema, with any patterns in it. What its grammar lets an answer say must be JSON.

#include <cstdlib>

#include "base/error.h"
#include "fuzz/grammar_walk.h"
#include "text/schema/schema_check.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  using namespace coppice;
  ChatRequest request;
  request.schema = parse_json({reinterpret_cast<const char*>(data), size}, "input");
  check_schema_size({request.schema, "input"});
  const ToolSchema lenient(request.schema);
  check_schema({request.schema, "input"});
  const auto text = walk_grammar({request, nullptr, {}, {}, ThoughtState::kClosed}, size);
  if (!text) return 0;
  const bool may_overflow = text->find_first_of("eE") != std::string::npos;
  if (!may_overflow && !Json::accept(*text)) std::abort();
  check_value("it", *text, request.schema);
  return 0;
} catch (const coppice::Error&) {
  return 0;
}
