#pragma once

#include <atomic>

#include "api/chat_model.h"

namespace coppice {

// A model behind a Chat Completions service: the one at $OPENAI_BASE_URL, else OpenAI's, with $OPENAI_API_KEY.
class CloudModel final : public ChatModel {
 public:
  static constexpr std::string_view kPrefix = "openai:";

  // `model` starts with the prefix. Nothing is sent until a request is answered.
  explicit CloudModel(std::string_view model);

  ChatTurn answer(const ChatRequest& request, const ReplyControls& controls) override;
  int count_tokens(const ChatRequest& request) override;
  std::string prompt_text(const ChatRequest& request) override;
  bool has_thinking_switch() const override { return true; }

  const std::string& url() const { return shown_url_; }

 private:
  std::string without_key(std::string text) const;

  std::string name_;
  std::string url_;
  std::string shown_url_;
  std::string key_;
  std::atomic<const char*> thought_key_ = "reasoning_content";  // Thoughts go back in the field that they came in.
};

}  // namespace coppice
