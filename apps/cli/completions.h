#pragma once

#include <string>
#include <vector>

namespace coppice::cli {

struct ArgumentWords {
  std::string name;  // Such as --device or MODEL.
  std::string type;  // Such as FILE or auto|cpu|cuda. Empty for a flag.
};

struct CommandWords {
  std::string name;
  std::vector<ArgumentWords> arguments;
};

// Reads the commands from a CLI::App, so that completions follow the parser.
std::vector<CommandWords> words_of(const auto& app) {
  std::vector<CommandWords> commands;
  for (const auto* command : app.get_subcommands({})) {
    CommandWords& words = commands.emplace_back(CommandWords{command->get_name(), {}});
    for (const auto* option : command->get_options()) {
      words.arguments.push_back(
          {option->get_name(), option->get_items_expected_max() > 0 ? option->get_type_name() : ""});
    }
  }
  return commands;
}

// Prints the script for bash, zsh or fish.
void print_completions(const std::string& shell, const std::vector<CommandWords>& commands);

}  // namespace coppice::cli
