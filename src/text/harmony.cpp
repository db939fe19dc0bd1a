#include "text/harmony.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/random_id.h"

namespace coppice::harmony {
namespace {

void overwrite_each(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
}

}  // namespace

bool is_control(std::string_view piece) {
  return piece == kStart || piece == kChannel || piece == kConstrain || piece == kMessage || piece == kEnd;
}

bool is_used_by(std::string_view chat_template) {
  return chat_template.find(kChannel) != std::string_view::npos &&
         chat_template.find(kMessage) != std::string_view::npos;
}

std::string opening_for(ThoughtState start) {
  if (start == ThoughtState::kInAnswer) return "<|channel|>final<|message|>";
  return start == ThoughtState::kClosed ? "<|channel|>analysis<|message|><|end|><|start|>assistant" : "";
}

std::string response_format(const Json& schema) { return "# Response Formats\n\n## response\n\n" + json_text(schema); }

PromptText render_as_text(Json messages, FunctionRef<PromptText(const Json&)> render) {
  // No user can have written it, and at this size it moves none of the prompt's ranges.
  const std::string stand_in = random_id(kChannel.size());
  for (Json& message : messages) {
    for (const char* key : {"content", "reasoning_content"}) {
      if (message.contains(key) && message[key].is_string()) {
        overwrite_each(message[key].get_ref<std::string&>(), kChannel, stand_in);
      }
    }
  }
  PromptText prompt = render(messages);
  overwrite_each(prompt.text, stand_in, kChannel);
  return prompt;
}

ChannelSplitter::ChannelSplitter(ThoughtState start)
    : place_(start == ThoughtState::kInAnswer ? Place::kLast : Place::kHeader), has_answer_(place_ == Place::kLast) {}

ReplyPiece ChannelSplitter::push_control(std::string_view piece) {
  if (place_ == Place::kHeader) {
    if (piece == kMessage) return open_message();
    header_ += '\n';
  } else if (piece != kMessage && piece != kConstrain) {
    is_over_ = is_over_ || place_ == Place::kLast;
    place_ = Place::kHeader;
    header_ = "\n";
  }
  return {};
}

ReplyPiece ChannelSplitter::open_message() {
  const std::string header = std::exchange(header_, {});
  message_has_text_ = false;
  if (const size_t recipient = header.find(kRecipient); recipient != std::string::npos) {
    place_ = Place::kLast;
    has_answer_ = message_has_text_ = true;
    const size_t name = recipient + kRecipient.size();
    return {"", std::string(kCallOpener) + header.substr(name, header.find('\n', name) - name) + '\n'};
  }
  const auto is_on = [&](std::string_view channel) { return header.find(channel) != std::string::npos; };
  place_ = is_on("\nanalysis") ? Place::kAnalysis : is_on("\nfinal") ? Place::kLast : Place::kCommentary;
  has_answer_ = has_answer_ || place_ != Place::kAnalysis;
  return {};
}

ReplyPiece ChannelSplitter::push(std::string_view text) {
  ReplyPiece piece;
  if (place_ == Place::kHeader) header_ += text;
  if (place_ == Place::kHeader || text.empty()) return piece;
  const bool is_thought = place_ == Place::kAnalysis;
  std::string& out = is_thought ? piece.thought : piece.answer;
  const bool follows_text = std::exchange(is_thought ? thought_has_text_ : answer_has_text_, true);
  if (!std::exchange(message_has_text_, true) && follows_text) out = "\n\n";
  out += text;
  return piece;
}

}  // namespace coppice::harmony
