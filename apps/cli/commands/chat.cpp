#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/conversation.h"
#include "cli/line_reader.h"
#include "cli/terminal.h"
#include "cli/text_input.h"
#include "store/suggestions.h"

namespace coppice::cli {
namespace {

constexpr std::string_view kChatQuotes = R"(""")";
constexpr std::string_view kChatHelp = R"(/clear            Start a new conversation
/image FILE       Send a picture with the next message; "off" takes them back
/model [NAME]     Show the model, or go on with another
/system [TEXT]    Show the system prompt, or change it; "off" removes it
/save [TITLE]     Save this chat and its later turns; the chat page shows them too
/chats [PHRASE]   List the saved chats, or search them
/resume [CHAT]    Go on with the last saved chat, or one with this id, title or phrase
/exit             Leave; so does {}
"""               On a line of its own, opens and closes a message of several lines
Ctrl-C            Stop the reply, or drop what you have typed)";

struct ChatCommand {
  std::string_view name;
  void (Conversation::*run)(const std::string& rest);
};

constexpr ChatCommand kChatCommands[] = {
    {"/clear", &Conversation::clear},          {"/model", &Conversation::change_model},
    {"/system", &Conversation::change_system}, {"/save", &Conversation::save},
    {"/chats", &Conversation::list_chats},     {"/resume", &Conversation::resume},
    {"/load", &Conversation::resume},          {"/image", &Conversation::add_picture},
};

// The first word, if it is a slash and then letters. A path or a comment in code is not, nor is a paste of several
// lines, unless it is a system prompt.
std::string command_in(const std::string& line) {
  std::string word = line.substr(0, line.find_first_of(" \t\n"));
  const auto is_letter = [](unsigned char symbol) {
    return std::isalnum(symbol) != 0 || symbol == '?' || symbol == '-' || symbol == '_';
  };
  const bool is_paste = line.find('\n') != std::string::npos && word != "/system";
  return word.starts_with('/') && std::all_of(word.begin() + 1, word.end(), is_letter) && !is_paste ? word : "";
}

std::string without_outer_space(const std::string& text) {
  if (is_blank(text)) return {};
  const size_t first = text.find_first_not_of(" \t\r\n");
  return text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
}

// If `first` opens quotes, all up to the closing ones or the end of input. Any line may be a paste of several.
std::string read_whole_message(LineReader& reader, std::string first) {
  const std::string opening = fmt::format("{}\n", kChatQuotes);
  const std::string closing = fmt::format("\n{}", kChatQuotes);
  if (first != kChatQuotes && !(first.starts_with(opening) && first.ends_with(closing))) return first;
  std::string text = std::move(first);
  while (!text.ends_with(closing)) text += "\n" + reader.read("... ").value_or(std::string(kChatQuotes));
  text.resize(text.size() - closing.size());
  return text.erase(0, opening.size());
}

void run_chat_command(Conversation& conversation, const std::string& name, const std::string& rest) {
  if (name == "/help" || name == "/?") return note(fmt::format(kChatHelp, console::kEndOfInputKeys));
  std::vector<std::string> names = {"/help", "/exit"};
  for (const ChatCommand& command : kChatCommands) {
    if (command.name == name) return (conversation.*command.run)(rest);
    names.emplace_back(command.name);
  }
  const std::string suggestion = suggest_word(name, names);
  fail(ErrorKind::kInvalidArgument, "there is no command {:.80}{} To send it to the model, put a space before it.",
       name, suggestion.empty() ? "; /help lists them." : suggestion);
}

}  // namespace

void chat_command(const Options& options) {
  Conversation conversation(options);
  LineReader reader(Store().home() / "chat_history");
  if (reader.interactive()) note("Type a message, or /help.");

  int failures = 0;
  // The conversation outlives a turn or a command that fails.
  const auto attempt = [&](const auto& action, bool is_turn) {
    try {
      action();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kCancelled || (is_turn && error.kind() == ErrorKind::kIo)) throw;
      note(fmt::format("coppice: {}", error.what()));
      if (error.kind() == ErrorKind::kContextLength) note("Send a shorter message, or /clear to start again.");
      ++failures;
    } catch (const std::filesystem::filesystem_error& error) {
      note(fmt::format("coppice: {}", error.what()));
      ++failures;
    }
  };
  while (true) {
    try {
      std::string line = reader.read(">>> ").value_or("/exit");
      if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
      const std::string command = command_in(line);
      if (command == "/exit" || command == "/quit" || command == "/bye") break;
      if (command.empty()) {
        const std::string message = read_whole_message(reader, line);
        if (!is_blank(message)) attempt([&] { conversation.send(checked_text(message, "the message")); }, true);
      } else {
        const std::string rest = read_whole_message(reader, without_outer_space(line.substr(command.size())));
        attempt([&] { run_chat_command(conversation, command, checked_text(rest, "the command")); }, false);
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kCancelled) throw;  // Ctrl-C only drops the message, or stops a download.
    }
  }
  // A person has seen the errors; a script needs the exit status.
  if (failures > 0 && !reader.interactive()) fail(ErrorKind::kInvalidArgument, "{} of the turns failed", failures);
}

}  // namespace coppice::cli
