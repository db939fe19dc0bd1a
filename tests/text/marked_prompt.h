#pragma once

#include <gtest/gtest.h>

#include "base/error.h"
#include "text/prompt_text.h"

namespace coppice {

// The prompt with each literal range between « and ».
inline std::string show_literal_ranges(PromptText prompt) {
  for (auto range = prompt.literal_ranges.rbegin(); range != prompt.literal_ranges.rend(); ++range) {
    prompt.text.insert(range->second, "»").insert(range->first, "«");
  }
  return prompt.text;
}

// The message of the error, of this kind, that `action` must throw.
template <class Action>
std::string message_thrown_by(ErrorKind kind, Action action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    return error.what();
  }
  return "no error";
}

}  // namespace coppice
