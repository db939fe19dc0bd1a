#pragma once

#include "cli/models.h"
#include "cli/saved_chat.h"

namespace coppice::cli {

// What `coppice chat` holds, and does for a message and for each of its commands. A command is given the rest of its
// line. Whatever throws leaves the conversation as it was.
class Conversation {
 public:
  // Loads the model.
  explicit Conversation(Options options);

  void send(const std::string& message);

  void clear(const std::string& rest);
  void add_picture(const std::string& path);
  void change_model(const std::string& name);
  void change_system(const std::string& text);
  void save(const std::string& title);
  void list_chats(const std::string& phrase);
  void resume(const std::string& phrase);

 private:
  std::string model_for(const SavedChat& chat) const;
  void use_model(const std::string& name);
  ChatModel& model();
  void describe_resumed() const;
  void keep_saved();

  Options options_;
  bool model_was_named_;  // By the user, so a resumed chat does not change it.
  std::string model_name_;
  OpenedModel opened_;  // Empty after a load has failed.
  SavedChat chat_;
  Json pictures_;    // For the next message.
  int dropped_ = 0;  // Messages that the last turn left out.
};

}  // namespace coppice::cli
