#include "calibration/samples.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/chat_messages.h"
#include "text/chat_template.h"

namespace coppice {
namespace {

constexpr std::string_view kSampleText =
#include "calibration/sample_text.txt.inc"
    ;

// Whatever the tokenizer puts before any text.
std::vector<TokenId> plain_opening(const Tokenizer& tokenizer) {
  const std::vector<TokenId> bare = tokenizer.encode("a", false);
  std::vector<TokenId> framed = tokenizer.encode("a", true);
  framed.erase(std::search(framed.begin(), framed.end(), bare.begin(), bare.end()), framed.end());
  return framed;
}

std::vector<TokenId> chat_opening(const ModelInfo& info, const Tokenizer& tokenizer) {
  if (info.chat_template.empty()) return plain_opening(tokenizer);
  const Json messages = Json::array({make_message("user", "Go on from where you stopped.")});
  const ChatTemplate chat(info.chat_template, info.special_tokens);
  return tokenizer.encode(chat.render(messages, nullptr, {{"enable_thinking", false}}));
}

}  // namespace

std::string_view built_in_calibration_text() { return kSampleText; }

std::vector<std::vector<TokenId>> calibration_samples(std::string_view text, const ModelInfo& info,
                                                      const Tokenizer& tokenizer) {
  const std::vector<TokenId> tokens = tokenizer.encode(PromptText{std::string(text), {{0, text.size()}}});
  if (tokens.size() < kMinCalibrationTokens) {
    fail(ErrorKind::kInvalidArgument, "the calibration text has {} tokens, and needs at least {}", tokens.size(),
         kMinCalibrationTokens);
  }
  const std::vector<TokenId> openings[] = {plain_opening(tokenizer), chat_opening(info, tokenizer)};
  const size_t count = std::min<size_t>(kMaxSamples, ceil_div(tokens.size(), size_t{kSampleTokens}));
  std::vector<std::vector<TokenId>> samples;
  for (size_t index = 0; index < count; ++index) {
    const size_t begin = tokens.size() * index / count;
    const size_t end = std::min(tokens.size() * (index + 1) / count, begin + kSampleTokens);
    std::vector<TokenId>& sample = samples.emplace_back(openings[index % 2]);
    sample.insert(sample.end(), tokens.begin() + begin, tokens.begin() + end);
    std::erase_if(sample, [&](TokenId id) { return id >= info.spec.vocab; });
    sample.resize(std::min<size_t>(sample.size(), info.spec.context));
  }
  return samples;
}

}  // namespace coppice
