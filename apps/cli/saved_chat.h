#pragma once

#include "api/chat_truncation.h"

namespace coppice::cli {

// A conversation in the form that the chat page saves. Fields that only the page knows are kept as they are.
class SavedChat {
 public:
  SavedChat();  // Empty, and not yet saved.

  // The one with that id or title, else the last changed that holds the phrase, which may be empty.
  static SavedChat find(const std::string& phrase);

  const std::string& id() const { return id_; }
  bool is_saved() const { return !id_.empty(); }
  std::string title() const { return chat_["title"]; }
  void set_title(std::string_view title) { chat_["title"] = title; }
  std::string model() const;
  void set_model(std::string_view name) { chat_["model"] = name; }
  std::string system() const;
  void set_system(std::string_view text) { chat_["settings"]["system"] = text; }
  const Json& messages() const { return chat_["messages"]; }

  // With the chat's settings, and one more message from the user, which has these pictures' parts.
  ChatRequest request(std::string_view message, const Json& pictures) const;
  void add_turn(std::string_view message, const Json& pictures, const ChatTurn& turn, const WindowUse& window);
  // Starts another chat with the same settings. A saved one stays as it is.
  void clear();
  // If another window has changed the chat meanwhile, this one becomes a copy.
  void save();

 private:
  std::string id_;
  Json chat_;
};

// Their ids and titles, the last changed first. The phrase may be empty.
Json find_saved_chats(const std::string& phrase);

}  // namespace coppice::cli
