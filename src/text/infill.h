#pragma once

#include "text/chat_request.h"
#include "text/tokenizer.h"

namespace coppice {

// A gap in a file, for a model that was trained to fill in the middle.
struct Infill {
  struct File {
    std::string name;
    std::string text;
  };

  std::string prefix;
  std::string suffix;
  std::optional<std::vector<File>> other_files{};  // If set, the gap is shown as part of a repository.
};

// Sets the request's raw prompt, and the tokens that end the gap. Markers in the code stay text. Throws kUnsupported if
// the vocabulary has no markers for this.
void set_infill_prompt(ChatRequest& request, const Infill& infill, const Tokenizer& tokenizer);

}  // namespace coppice
