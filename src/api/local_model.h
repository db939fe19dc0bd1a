#pragma once

#include <mutex>

#include "api/chat_model.h"
#include "api/chat_prompt.h"
#include "engine/engine.h"
#include "text/chat_template.h"
#include "text/grammar/vocabulary.h"

namespace coppice {

// Whether the model's chat template writes or reads a thought.
bool template_has_thoughts(const ModelInfo& info);

// An engine with its model's template, thought markers and tool syntax. Without a template it takes only raw prompts.
class LocalModel final : public ChatModel {
 public:
  LocalModel(const std::filesystem::path& model, const EngineOptions& options);  // It takes text only.
  LocalModel(const InstalledModel& model, const EngineOptions& options);

  ChatTurn answer(const ChatRequest& request, const ReplyControls& controls) override;
  int count_tokens(const ChatRequest& request) override;
  std::string prompt_text(const ChatRequest& request) override;
  bool has_thinking_switch() const override { return chat_format().has_thinking_switch; }
  void check_can_chat() const override;
  void fetch_tower(const ChatRequest& request, const ProgressCallback& on_progress) override;
  Engine* engine() override { return &engine_; }

 private:
  struct ChatFormat {
    std::optional<ChatTemplate> chat_template;
    std::exception_ptr failure;  // Why there is none.
    bool has_thinking_switch = false;
  };

  // Made when it is first needed, since that runs the template on trial conversations.
  const ChatFormat& chat_format() const;
  ChatPrompt render(const ChatRequest& chat) const;
  void set_prompt(const ChatRequest& chat, ChatPrompt& prompt, bool may_continue, Request& request) const;
  void constrain(const ChatRequest& chat, const ToolSet* tools, Request& request);
  ChatTurn generate(const ChatRequest& chat, Request request, const ReplyControls& controls);
  ChatTurn cache_prompt(ChatRequest request, ReplyControls controls);
  ChatTurn continue_raw(const ChatRequest& request, ReplyControls controls);

  Engine engine_;
  std::unique_ptr<TowerLoader> towers_;
  mutable std::once_flag chat_format_made_;
  mutable ChatFormat chat_format_;
  ThoughtMarkers markers_;  // Empty unless the model's template or vocabulary knows its family's.
  ToolSyntax syntax_;
  std::vector<TokenId> markup_tokens_;  // The special ones.
  std::once_flag vocabulary_made_;
  std::optional<grammar::Vocabulary> vocabulary_;
};

}  // namespace coppice
