#include "cli/saved_chat.h"

#include <cmath>

#include "base/error.h"
#include "base/lower_case.h"
#include "base/numbers.h"
#include "base/random_id.h"
#include "cli/replies.h"
#include "server/app/chat_search.h"
#include "server/app/chat_store.h"
#include "server/http/exchange.h"
#include "text/chat_messages.h"
#include "text/chat_pictures.h"
#include "text/tokenizer/unicode.h"

namespace coppice::cli {
namespace {

constexpr size_t kChatIdLetters = 10;
constexpr int kTitleCharacters = 60;

std::string title_from(std::string_view message) {
  message.remove_prefix(std::min(message.find_first_not_of(" \t\n"), message.size()));
  message = message.substr(0, message.find('\n'));
  size_t end = 0;
  for (int count = 0; count < kTitleCharacters && end < message.size(); ++count) end += character_at(message, end).size;
  return std::string(message.substr(0, end));
}

Json saved_message(std::string_view text, const Json& pictures) {
  Json message = make_message("user", text);
  for (const Json& part : pictures) message["images"].push_back(data_address_of(part));
  return message;
}

// The page keeps its form's fields as text, and an empty one is unset.
std::string chat_setting(const Json& chat, std::string_view name) {
  const JsonField settings = JsonField(chat, "")["settings"];
  return settings.given() ? settings[name].string_or_empty() : "";
}

std::string id_of_chat(const std::string& phrase) {
  const Json all = find_saved_chats("");
  for (const char* field : {"id", "title"}) {
    for (const Json& chat : all) {
      if (!phrase.empty() && chat[field] == phrase) return chat["id"];
    }
  }
  if (all.empty()) fail(ErrorKind::kNotFound, "no chat has been saved");
  const Json found = phrase.empty() ? all : find_saved_chats(phrase);
  if (found.empty()) fail(ErrorKind::kNotFound, "no saved chat has \"{:.80}\" as its id or in its text", phrase);
  return found.front()["id"];
}

}  // namespace

Json find_saved_chats(const std::string& phrase) {
  if (phrase.empty()) return server::ChatStore().list();
  const server::ChatSearch search(phrase);
  return server::ChatStore().list(&search);
}

SavedChat::SavedChat()
    : chat_{{"revision", 0}, {"title", ""}, {"messages", Json::array()}, {"model", ""}, {"settings", Json::object()}} {}

SavedChat SavedChat::find(const std::string& phrase) {
  const server::ChatStore store;
  SavedChat found;
  found.id_ = id_of_chat(phrase);
  found.chat_ = store.parse(found.id_, store.read(found.id_));
  found.request("", {});  // Refuses now what every turn would.
  return found;
}

std::string SavedChat::model() const { return JsonField(chat_, "")["model"].string_or_empty(); }

std::string SavedChat::system() const { return chat_setting(chat_, "system"); }

ChatRequest SavedChat::request(std::string_view message, const Json& pictures) const {
  Json body;
  for (const char* name : {"temperature", "top_p", "top_k", "min_p", "max_tokens", "seed"}) {
    const std::string text = chat_setting(chat_, name);
    if (text.empty()) continue;
    const std::optional<double> number = parse_double(text);
    body[name] = !number                                                        ? Json(text)
                 : std::abs(*number) < 0x1p63 && *number == std::trunc(*number) ? Json(static_cast<int64_t>(*number))
                                                                                : Json(*number);
  }
  if (const std::string thinking = chat_setting(chat_, "thinking"); !thinking.empty())
    body["chat_template_kwargs"]["enable_thinking"] = thinking == "on";
  Json& sent = body["messages"];
  if (!system().empty()) sent.push_back(make_message("system", system()));
  for (const Json& earlier : messages()) {
    sent.push_back({{"role", earlier["role"]},
                    {"content", earlier["content"]},
                    {"images", earlier.value("images", Json())},
                    {"reasoning_content", earlier.value("reasoning_content", Json())}});
  }
  sent.push_back(saved_message(message, pictures));
  return parse_chat_request(body, is_saved() ? "the chat " + id_ : "");
}

void SavedChat::add_turn(std::string_view message, const Json& pictures, const ChatTurn& turn,
                         const WindowUse& window) {
  Json answer = make_message("assistant", turn.reply.text);
  if (!turn.reply.thought.empty()) answer["reasoning_content"] = turn.reply.thought;
  const FinishReason reason = turn.reply.finish_reason;
  if (reason != FinishReason::kStop)
    answer["ending"] = reason == FinishReason::kCancelled ? "stopped" : finish_reason_name(reason);
  if (window.context > 0) {
    answer["window"] = {
        {"dropped", window.dropped}, {"tokens", turn.prompt_tokens + turn.reply_tokens}, {"size", window.context}};
  }
  if (title().empty()) set_title(title_from(message));
  chat_["messages"].push_back(saved_message(message, pictures));
  chat_["messages"].push_back(std::move(answer));
}

void SavedChat::clear() {
  id_.clear();
  chat_.update({{"revision", 0}, {"title", ""}, {"messages", Json::array()}});
}

void SavedChat::save() {
  const server::ChatStore store;
  // File names may ignore case.
  const auto new_id = [] { return in_lower_case(random_id(kChatIdLetters)); };
  std::string id = is_saved() ? id_ : new_id();
  try {
    chat_["revision"] = store.save(id, chat_);
  } catch (const server::HttpError&) {
    id = new_id();
    set_title(title() + " (copy)");
    chat_["revision"] = store.save(id, chat_);
    note(fmt::format("This chat was changed in another window, so it goes on as \"{}\".", title()));
  }
  id_ = id;
}

}  // namespace coppice::cli
