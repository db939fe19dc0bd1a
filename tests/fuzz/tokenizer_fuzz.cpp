// Reads the input as a tokenizer.json. What follows its first zero byte, if any, is both text to encode and damage
// to apply to the stored tables.

#include <cstdlib>

#include "base/error.h"
#include "text/reply_text.h"
#include "text/tokenizer.h"
#include "text/tokenizer/unicode.h"

namespace coppice {
namespace {

std::vector<TokenId> exercise(const Tokenizer& tokenizer, std::string_view extra) {
  const std::string text = "ab <s> a  b12 e\u0301 \u8A9E\n" + std::string(extra.substr(0, valid_utf8_prefix(extra)));
  tokenizer.encode(PromptText{text, {{2, text.size() / 2}}});
  std::vector<TokenId> ids = tokenizer.encode(text, true);
  ReplyText reply(tokenizer, {"ba"});
  for (const TokenId id : ids) {
    const std::string piece = reply.push(id).answer;
    if (id < 0 || id >= tokenizer.size() || valid_utf8_prefix(piece) != piece.size()) std::abort();
  }
  reply.finish();
  return ids;
}

void fuzz_tokenizer(std::string_view input) {
  const std::string_view json = input.substr(0, input.find('\0'));
  const std::string_view extra = input.substr(json.size());
  const Tokenizer tokenizer = Tokenizer::from_json(json, "input");
  std::string tables = tokenizer.serialize();
  if (exercise(tokenizer, extra) != exercise(Tokenizer::deserialize(tables, "tables"), extra)) std::abort();
  for (size_t i = 1; i + 2 < extra.size(); i += 3) {
    tables[(static_cast<uint8_t>(extra[i]) * 256U + static_cast<uint8_t>(extra[i + 1])) % tables.size()] = extra[i + 2];
  }
  exercise(Tokenizer::deserialize(tables, "damaged tables"), extra);
}

}  // namespace
}  // namespace coppice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    coppice::fuzz_tokenizer({reinterpret_cast<const char*>(data), size});
  } catch (const coppice::Error&) {
    // A refusal is the right answer to most inputs.
  }
  return 0;
}
