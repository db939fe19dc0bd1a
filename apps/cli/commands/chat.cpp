#include "base/error.h"
#include "cli/commands.h"
#include "cli/line_reader.h"
#include "cli/models.h"
#include "cli/replies.h"
#include "cli/text_input.h"

namespace coppice::cli {
namespace {

constexpr std::string_view kChatQuotes = R"(""")";
constexpr std::string_view kChatHelp = R"(/clear  Start a new conversation
/exit   Leave; so does Ctrl-D
"""     On a line of its own, opens and closes a message of several lines
Ctrl-C  Stop the reply, or drop what you have typed)";

// The largest, so that a draft model is never taken for the one it serves.
InstalledModel default_chat_model() {
  std::optional<InstalledModel> best;
  for (const InstalledModel& model : Store().list().models) {
    const bool can_chat = !model.info.random_weights && !model.info.chat_template.empty();
    if (can_chat && (!best || model.bytes > best->bytes)) best = model;
  }
  if (!best) fail(ErrorKind::kNotFound, "no chat model is installed; try: coppice chat {}", kStarterModel);
  return *best;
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

// Returns false if the turn failed. The conversation is then as it was.
bool take_chat_turn(ChatSession& session, const std::string& message, const Options& options) {
  try {
    const std::string text = checked_text(message, "the message");
    ReplyDisplay display(options);
    display.finish(session.send(text, display.controls()));
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kIo) throw;
    note(fmt::format("coppice: {}", error.what()));
    if (error.kind() == ErrorKind::kContextLength) note("Send a shorter message, or /clear to start again.");
    return false;
  }
}

}  // namespace

void chat_command(const Options& options) {
  const ChatRequest opening = with_flags({}, options);
  const OpenedModel opened = open_model(options.model.empty() ? default_chat_model().name : options.model, options);
  opened.model->check_can_chat();
  ChatSession session(*opened.model, opening);
  check_thinking_flag(*opened.model, options);
  LineReader reader(Store().home() / "chat_history");
  if (reader.interactive()) note("Type a message, or /help.");

  int failures = 0;
  while (true) {
    try {
      const std::optional<std::string> line = reader.read(">>> ");
      if (!line || *line == "/exit" || *line == "/quit" || *line == "/bye") break;
      if (*line == "/help") {
        note(kChatHelp);
      } else if (*line == "/clear") {
        session.clear();
        note("Started a new conversation.");
      } else {
        const std::string message = read_whole_message(reader, *line);
        if (!is_blank(message) && !take_chat_turn(session, message, options)) ++failures;
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kCancelled) throw;  // Ctrl-C while typing only drops the message.
    }
  }
  // A person has seen the errors; a script needs the exit status.
  if (failures > 0 && !reader.interactive()) fail(ErrorKind::kInvalidArgument, "{} of the turns failed", failures);
}

}  // namespace coppice::cli
