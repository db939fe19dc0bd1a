#pragma once

#include <string_view>
#include <vector>

#include "model/model_info.h"
#include "text/tokenizer.h"

namespace coppice {

constexpr int kSampleTokens = 512;
constexpr int kMaxSamples = 64;
constexpr int kMinCalibrationTokens = 512;

// Prose, code, maths and dialogue in several languages, written for this purpose by a language model.
std::string_view built_in_calibration_text();

// Cuts the text into samples for the model to read, spread evenly over it if there is too much. Every other sample is
// framed as the model's reply in a chat. Throws kInvalidArgument if the text is too short to learn from.
std::vector<std::vector<TokenId>> calibration_samples(std::string_view text, const ModelInfo& info,
                                                      const Tokenizer& tokenizer);

}  // namespace coppice
