#pragma once

#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "base/json.h"
#include "text/thoughts.h"

// Harmony is gpt-oss's format. A reply is a series of messages, each with a header that names its channel and, if it is
// a call, its recipient:
//
//   <|channel|>analysis<|message|>A thought.<|end|><|start|>assistant<|channel|>final<|message|>An answer.<|return|>
//   <|channel|>commentary to=functions.f <|constrain|>json<|message|>{"a": 1}<|call|>
//
// Only the control tokens are markup. The same characters in ordinary tokens are text.
namespace coppice::harmony {

constexpr std::string_view kStart = "<|start|>";
constexpr std::string_view kChannel = "<|channel|>";
constexpr std::string_view kConstrain = "<|constrain|>";
constexpr std::string_view kMessage = "<|message|>";
constexpr std::string_view kEnd = "<|end|>";
constexpr std::string_view kRecipient = " to=functions.";
// ChannelSplitter writes a call into the answer as this, its name and any content type, a line break and its arguments.
constexpr std::string_view kCallOpener = "<|call|><|message|>";

// Whether a token is one of the five above. Those that end a reply are stop tokens.
bool is_control(std::string_view piece);
bool is_used_by(std::string_view chat_template);

// What must follow a template's prompt for the reply to start in this state.
std::string opening_for(ThoughtState start);
// The instruction that tells the model of its answer's schema.
std::string response_format(const Json& schema);
// Renders messages whose text may spell a channel's header, which the template would refuse.
PromptText render_as_text(Json messages, FunctionRef<PromptText(const Json&)> render);

// Sorts a reply's messages into its thought and its answer as they arrive. The analysis channel is thought; commentary,
// calls and the final message are answer. A blank line parts two messages of a kind.
class ChannelSplitter {
 public:
  explicit ChannelSplitter(ThoughtState start);

  ReplyPiece push_control(std::string_view piece);
  ReplyPiece push(std::string_view text);

  bool in_thought() const { return !has_answer_; }  // The headers before the answer count too.
  // Whether the final message, or a call, has ended.
  bool is_over() const { return is_over_; }

 private:
  enum class Place { kHeader, kAnalysis, kCommentary, kLast };

  ReplyPiece open_message();

  Place place_;
  bool has_answer_;
  bool is_over_ = false;
  bool thought_has_text_ = false;
  bool answer_has_text_ = false;
  bool message_has_text_ = false;
  std::string header_;  // With a line break for each control token.
};

}  // namespace coppice::harmony
