#include "cli/conversation.h"

#include <algorithm>
#include <utility>

#include "api/cloud_model.h"
#include "base/environment.h"
#include "base/error.h"
#include "cli/replies.h"
#include "cli/text_input.h"
#include "store/lookup.h"
#include "text/chat_pictures.h"

namespace coppice::cli {
namespace {

constexpr size_t kListedChats = 20;

// The largest, so that a draft model is never taken for the one it serves.
InstalledModel default_chat_model() {
  std::optional<InstalledModel> best;
  for (const InstalledModel& model : Store().list().models) {
    const bool can_chat = !model.info.random_weights && model.info.can_chat();
    if (can_chat && (!best || model.bytes > best->bytes)) best = model;
  }
  if (!best) fail(ErrorKind::kNotFound, "no chat model is installed; try: coppice chat {}", kStarterModel);
  return *best;
}

// A terminal writes a file that is dropped on it in quotes or with backslashes, as for a shell.
std::string path_as_typed(std::string text) {
  if (std::error_code unreachable; std::filesystem::exists(text, unreachable)) return text;
  if (text.size() > 1 && (text.front() == '"' || text.front() == '\'') && text.back() == text.front())
    return text.substr(1, text.size() - 2);
  if (text.starts_with("~/")) text.replace(0, 1, environment_variable("HOME"));
  for (size_t at = 0;
       std::filesystem::path::preferred_separator == '/' && (at = text.find('\\', at)) != std::string::npos; ++at)
    text.erase(at, 1);
  return text;
}

}  // namespace

Conversation::Conversation(Options options)
    : options_(std::move(options)),
      model_was_named_(!options_.model.empty()),
      model_name_(options_.model),
      pictures_(read_pictures(options_.images)) {
  if (options_.resumed_chat || options_.continues_chat) chat_ = SavedChat::find(options_.resumed_chat.value_or(""));
  if (const std::optional<std::string> system = std::exchange(options_.system, std::nullopt)) {
    require_utf8(*system, "--system");
    chat_.set_system(*system);
  }
  use_model(model_for(chat_));
  if (chat_.is_saved()) describe_resumed();
}

// A saved chat never starts a download.
std::string Conversation::model_for(const SavedChat& chat) const {
  if (model_was_named_) return model_name_;
  std::string own = chat.model();
  if (own.starts_with(CloudModel::kPrefix) || is_installed(Store().home(), own)) return own;
  if (!own.empty()) note(fmt::format("The chat's model, {}, is not installed.", own));
  return model_name_.empty() ? default_chat_model().name : model_name_;
}

// The last model is unloaded first, so that the next has all the memory.
void Conversation::use_model(const std::string& name) {
  const std::string full_name = name.starts_with(CloudModel::kPrefix) ? name : resolve_model(name).name;
  if (opened_.model && full_name == model_name_) return;
  opened_ = {};
  OpenedModel next = open_model(full_name, options_);
  next.model->check_can_chat();
  check_thinking_flag(*next.model, options_);
  opened_ = std::move(next);
  model_name_ = full_name;
}

ChatModel& Conversation::model() {
  if (!opened_.model) use_model(model_name_);
  return *opened_.model;
}

void Conversation::send(const std::string& message) {
  ChatModel& loaded = model();
  ChatRequest request = with_flags(chat_.request(message, pictures_), options_);
  request.saved_chat = chat_.id();
  fill_from_flags(request, opened_.options);
  fetch_tower(loaded, request);
  const WindowUse window = drop_old_turns(request, loaded);
  ReplyDisplay display(options_);
  ReplyControls controls = display.controls();
  controls.on_accepted = [&](int /*prompt_tokens*/) {
    if (std::exchange(dropped_, window.dropped) == window.dropped || window.dropped == 0) return;
    note(fmt::format(
        "The window of {} tokens is full: the model no longer sees the oldest {} messages. The chat keeps them.",
        window.context, window.dropped));
  };
  const ChatTurn turn = loaded.answer(request, controls);
  display.finish(turn);
  if (turn.reply.finish_reason == FinishReason::kCancelled && turn.reply.text.empty()) return;
  chat_.add_turn(message, std::exchange(pictures_, Json::array()), turn, window);
  keep_saved();
}

// The conversation is still here if the disk fails, and the next turn tries again.
void Conversation::keep_saved() {
  if (!chat_.is_saved()) return;
  try {
    chat_.set_model(model_name_);
    chat_.save();
  } catch (const std::exception& error) {
    note(fmt::format("warning: the chat was not saved: {}", error.what()));
  }
}

void Conversation::clear(const std::string& rest) {
  if (!rest.empty()) fail(ErrorKind::kInvalidArgument, "/clear takes nothing after it");
  chat_.clear();
  pictures_.clear();
  dropped_ = 0;
  note("Started a new conversation.");
}

void Conversation::add_picture(const std::string& path) {
  if (path.empty()) fail(ErrorKind::kInvalidArgument, "/image takes the path of a PNG, JPEG or WebP file");
  Json pictures = Json::array();
  if (path != "off") {
    pictures = pictures_;
    pictures.push_back(picture_part_of_path(path_as_typed(path)));
    fetch_tower(model(), SavedChat().request("", pictures));
  }
  pictures_ = std::move(pictures);
  note(fmt::format("The next message has {} picture{}.", pictures_.size(), pictures_.size() == 1 ? "" : "s"));
}

void Conversation::change_model(const std::string& name) {
  if (name.empty()) {
    std::string names;
    for (const InstalledModel& model : Store().list().models)
      names += (names.empty() ? " Installed: " : ", ") + model.name;
    return note(fmt::format("The model is {}.{}", model_name_, names));
  }
  use_model(name);
  model_was_named_ = true;
  keep_saved();
}

void Conversation::change_system(const std::string& text) {
  if (text.empty())
    return note(chat_.system().empty() ? "There is no system prompt but the model's own." : chat_.system());
  chat_.set_system(text == "off" ? "" : text);
  note(text == "off" ? "Removed the system prompt." : "Changed the system prompt.");
  keep_saved();
}

void Conversation::save(const std::string& title) {
  if (title.empty() && chat_.title().empty()) fail(ErrorKind::kInvalidArgument, "there is nothing to save yet");
  if (!title.empty()) chat_.set_title(title);
  chat_.set_model(model_name_);
  chat_.save();
  note(fmt::format("Saved \"{}\", as each later turn will be. To go on with it: coppice chat --resume {}",
                   chat_.title(), chat_.id()));
}

void Conversation::list_chats(const std::string& phrase) {
  const Json chats = find_saved_chats(phrase);
  for (size_t index = 0; index < std::min(chats.size(), kListedChats); ++index)
    note(fmt::format("{:<22}  {}", chats[index]["id"].get<std::string>(), chats[index]["title"].get<std::string>()));
  if (chats.empty()) note(phrase.empty() ? "No chat has been saved." : "No saved chat has that in it.");
  if (chats.size() > kListedChats)
    note(fmt::format("And {} more: /chats PHRASE searches them.", chats.size() - kListedChats));
}

void Conversation::resume(const std::string& phrase) {
  SavedChat found = SavedChat::find(phrase);
  use_model(model_for(found));
  chat_ = std::move(found);
  dropped_ = 0;
  describe_resumed();
}

void Conversation::describe_resumed() const {
  const Json& messages = chat_.messages();
  note(fmt::format("Resumed \"{}\", with {} message{}.", chat_.title(), messages.size(),
                   messages.size() == 1 ? "" : "s"));
  if (!is_terminal(stderr)) return;
  for (size_t index = messages.size() - std::min<size_t>(messages.size(), 2); index < messages.size(); ++index) {
    note_faintly(fmt::format("{}{}\n", messages[index]["role"] == "user" ? "> " : "",
                             messages[index]["content"].get<std::string>()));
  }
}

}  // namespace coppice::cli
