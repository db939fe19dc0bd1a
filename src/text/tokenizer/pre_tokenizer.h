#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "text/tokenizer/pattern.h"
#include "text/tokenizer/tables.h"

namespace coppice {

// Cuts normalised text into the words that merges stay inside.
class PreTokenizer {
 public:
  using WordSink = std::function<void(std::string_view)>;

  PreTokenizer(const std::vector<PreTokenizerStep>& steps, std::string_view origin);

  // `at_start` says that nothing, not even an added token, came before `text`.
  void split(std::string_view text, bool at_start, const WordSink& sink) const { run(0, text, at_start, sink); }

 private:
  struct Stage {
    PreTokenizerStep step;
    std::optional<SplitPattern> pattern;
  };

  void run(size_t stage, std::string_view text, bool at_start, const WordSink& sink) const;

  std::vector<Stage> stages_;
};

}  // namespace coppice
