#include "text/tokenizer/pre_tokenizer.h"

#include <string>

namespace coppice {
namespace {

bool continues_word(PreTokenizerStep::Matches rule, bool previous_matched, bool matched) {
  using Matches = PreTokenizerStep::Matches;
  return (rule == Matches::kJoinPrevious && matched && !previous_matched) ||
         (rule == Matches::kJoinNext && previous_matched && !matched) ||
         (rule == Matches::kJoinEachOther && matched == previous_matched);
}

// Calls emit(begin, end) for each word, some of which may be empty.
void split_at_matches(const PreTokenizerStep& step, const SplitPattern& pattern, std::string_view text,
                      const std::function<void(size_t, size_t)>& emit) {
  size_t word_begin = 0;
  size_t done = 0;
  bool previous_matched = false;
  const auto add_stretch = [&](size_t end, bool found) {
    const bool matched = found != (step.invert != 0);
    if (!continues_word(step.matches, previous_matched, matched)) {
      emit(word_begin, done);
      word_begin = matched && step.matches == PreTokenizerStep::Matches::kRemove ? end : done;
    }
    done = end;
    previous_matched = matched;
  };
  pattern.find_all(text, [&](size_t begin, size_t end) {
    if (done < begin) add_stretch(begin, false);
    add_stretch(end, true);
  });
  if (done < text.size()) add_stretch(text.size(), false);
  emit(word_begin, done);
}

std::string replace_spaces(std::string_view text, std::string_view replacement) {
  std::string out;
  for (const char& byte : text) out += byte == ' ' ? replacement : std::string_view(&byte, 1);
  return out;
}

}  // namespace

PreTokenizer::PreTokenizer(const std::vector<PreTokenizerStep>& steps, std::string_view origin) {
  for (const PreTokenizerStep& step : steps) {
    Stage& stage = stages_.emplace_back(Stage{step, std::nullopt});
    const bool is_regex = step.kind == PreTokenizerStep::Kind::kSplitByRegex;
    if (is_regex || step.kind == PreTokenizerStep::Kind::kSplitByString) {
      stage.pattern.emplace(step.text, is_regex, origin);
    }
  }
}

void PreTokenizer::run(size_t stage, std::string_view text, bool at_start, const WordSink& sink) const {
  if (text.empty()) return;
  if (stage == stages_.size()) {
    sink(text);
    return;
  }
  const PreTokenizerStep& step = stages_[stage].step;
  if (const std::optional<SplitPattern>& pattern = stages_[stage].pattern) {
    split_at_matches(step, *pattern, text, [&](size_t begin, size_t end) {
      run(stage + 1, text.substr(begin, end - begin), at_start && begin == 0, sink);
    });
  } else if (step.kind == PreTokenizerStep::Kind::kReplaceSpaces) {
    run(stage + 1, replace_spaces(text, step.text), at_start, sink);
  } else if ((at_start || step.kind == PreTokenizerStep::Kind::kPrefixEachWord) && !text.starts_with(step.text)) {
    run(stage + 1, step.text + std::string(text), at_start, sink);
  } else {
    run(stage + 1, text, at_start, sink);
  }
}

}  // namespace coppice
