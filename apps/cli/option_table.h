#pragma once

#include "cli/options.h"

// The options that several commands and the settings file share, as data.
namespace coppice::cli {

struct OptionSpec {
  std::string flag;
  std::string type;  // For --help. Empty for a switch, which is stored as "on" or "off".
  const char* help;
  std::function<void(const std::string&)> store;  // Throws kInvalidArgument, naming the flag, for a bad value.
  std::function<void()> clear{};                  // Set if it may be repeated.
};

struct OptionGroup {
  const char* heading;
  std::vector<OptionSpec> options;
};

[[noreturn]] void refuse_choice(const char* flag, const char* choices, const std::string& text);

// Each result stores into the argument, which must outlive it.
OptionSpec integer_option(const char* flag, const char* help, int low, int high, const std::function<void(int)>& set);
OptionSpec list_option(const char* flag, const char* type, const char* help, std::vector<std::string>& list);
OptionSpec engine_option(std::string_view name, EngineOptions& engine, const char* other_help = nullptr);
OptionSpec draft_option(Options& options);
std::vector<OptionSpec> memory_options(EngineOptions& engine);
OptionGroup machine_options(EngineOptions& engine);
std::vector<OptionGroup> generation_options(Options& options);

}  // namespace coppice::cli
