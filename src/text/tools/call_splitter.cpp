#include "text/tools/call_splitter.h"

#include <algorithm>
#include <utility>

#include "base/random_id.h"

namespace coppice {
namespace {

constexpr std::string_view kSpaceAroundCalls = " \t\r\n";
// A block is read again from its start once it has grown by one part in this many, which keeps the work linear.
constexpr size_t kRereadShare = 128;

size_t size_without_space(std::string_view text) { return text.find_last_not_of(kSpaceAroundCalls) + 1; }

}  // namespace

CallMarkers call_markers(const ToolSyntax& syntax, const ToolSet& tools) {
  CallMarkers markers{syntax.openers, syntax.closer};
  for (size_t tool = 0; syntax.openers.empty() && tool < tools.size(); ++tool) {
    markers.openers.push_back(R"("name": ")" + tools.name(tool) + '"');
  }
  return markers;
}

CallSplitter::CallSplitter(const ToolSyntax& syntax, const ToolSet& tools, Sink sink)
    : syntax_(syntax), tools_(tools), sink_(std::move(sink)), openings_(syntax.openers) {
  if (openings_.empty()) openings_.assign(std::begin(ToolSyntax::kBareOpenings), std::end(ToolSyntax::kBareOpenings));
}

CallSplitter::Opening CallSplitter::find_opening(std::string_view text) const {
  for (size_t at = 0; at < text.size(); ++at) {
    for (const std::string& opening : openings_) {
      if (text.substr(at).starts_with(opening)) return {at, opening.size()};
      if (opening.starts_with(text.substr(at))) return {at};
    }
  }
  return {text.size()};
}

void CallSplitter::push_thought(std::string_view text) {
  thought_ += text;
  const size_t size = size_without_space(std::string_view(thought_).substr(0, find_opening(thought_).at));
  if (size > 0) sink_.thought(std::string_view(thought_).substr(0, size));
  thought_.erase(0, size);
}

void CallSplitter::push_answer(std::string_view text) {
  if (!thought_.empty()) sink_.thought(std::exchange(thought_, {}));
  answer_ += text;
  read_answer(false, false);
}

void CallSplitter::pass_text(size_t size) {
  const size_t solid = size_without_space(std::string_view(answer_).substr(0, size));
  if (solid > 0) {
    std::string text = std::exchange(space_, {}) + answer_.substr(0, solid);
    if (!std::exchange(has_text_, true) && !calls_.empty()) text.erase(0, text.find_first_not_of(kSpaceAroundCalls));
    sink_.text(text);
  }
  space_ += answer_.substr(solid, size - solid);
  answer_.erase(0, size);
}

void CallSplitter::pass_calls(const CallBlock& block) {
  for (size_t index = first_call_; const ToolCall& call : block.calls) {
    if (index == calls_.size()) {
      space_.clear();
      calls_.push_back({syntax_.short_ids ? random_id(9) : "call_" + random_id(24), call.name, ""});
      sink_.call({static_cast<int>(index), calls_.back().id, call.name, ""});
    }
    calls_[index].complete = call.complete;
    std::string& passed = calls_[index].arguments;
    if (call.arguments.size() > passed.size()) {
      sink_.call({static_cast<int>(index), "", "", std::string_view(call.arguments).substr(passed.size())});
      passed = call.arguments;
    }
    ++index;
  }
}

void CallSplitter::read_answer(bool is_whole, bool cut) {
  while (is_whole || answer_.size() > read_size_ + read_size_ / kRereadShare) {
    const Opening opening = find_opening(answer_);
    pass_text(opening.size == 0 && is_whole ? answer_.size() : opening.at);
    if (opening.size == 0) return;
    const size_t marker = marker_size(opening);
    const CallBlock block =
        read_call_block(syntax_, tools_, std::string_view(answer_).substr(marker), is_whole && !cut);
    pass_calls(block);
    read_size_ = answer_.size();
    const bool unfinished = block.state == CallBlock::State::kUnfinished;
    if (unfinished && (!is_whole || !block.calls.empty() || (cut && marker > 0))) return;
    if (block.state == CallBlock::State::kEnded) {
      answer_.erase(0, marker + block.size);
    } else {
      pass_text(opening.size);
    }
    first_call_ = calls_.size();
    read_size_ = 0;
  }
}

// Where the thought's last run of whole calls to declared tools starts, if nothing follows it.
size_t CallSplitter::start_of_final_calls() const {
  const std::string_view thought = thought_;
  size_t start = thought.size();
  for (size_t at = 0; at < thought.size();) {
    const Opening opening = find_opening(thought.substr(at));
    if (size_without_space(thought.substr(at, opening.size == 0 ? thought.size() : opening.at)) > 0)
      start = thought.size();
    if (opening.size == 0) break;
    const size_t inside = at + opening.at + marker_size(opening);
    const CallBlock block = read_call_block(syntax_, tools_, thought.substr(inside), true);
    const bool is_call =
        !block.calls.empty() && block.arguments_closed &&
        std::ranges::all_of(block.calls, [&](const ToolCall& call) { return tools_.find(call.name).has_value(); });
    start = is_call ? std::min(start, at) : thought.size();
    at = !is_call                                  ? at + opening.at + opening.size
         : block.state == CallBlock::State::kEnded ? inside + block.size
                                                   : thought.size();
  }
  return start;
}

void CallSplitter::finish(bool in_thought, bool cut) {
  const size_t start = in_thought && !cut ? start_of_final_calls() : thought_.size();
  answer_ += thought_.substr(start);
  thought_.resize(start);
  if (!thought_.empty()) sink_.thought(std::exchange(thought_, {}));
  read_answer(true, cut);
  if (calls_.empty() && !space_.empty() && answer_.empty()) sink_.text(space_);
}

}  // namespace coppice
