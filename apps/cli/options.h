#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "benchmark/rule_growth.h"
#include "engine/engine.h"

namespace coppice::cli {

// A line of the settings file.
struct Setting {
  std::string model;  // The one that it is for, as the file names it. Empty if it is for all.
  std::string flag;
  std::vector<std::string> values;  // As they would be typed.
};

// What the command line said. Each command reads only its own fields.
struct Options {
  std::string model;  // A MODEL, SOURCE or NAME.
  bool json = false;
  std::vector<Setting> settings;  // Those that no flag overrides. See with_settings.

  // pull
  std::optional<Encoding> quant;
  std::string name;
  std::string target;
  bool random_weights = false;
  bool force = false;
  bool calibrate = false;
  std::optional<std::string> calibration_file;

  // Loading a model. `draft` decides the engine's drafters.
  EngineOptions engine;
  std::string draft = "auto";

  // Generating
  SamplingOptions sampling;
  std::optional<uint64_t> seed;
  std::optional<int> max_tokens;
  std::vector<std::string> stop;
  std::optional<bool> thinking;
  std::string reasoning_effort;
  std::optional<int> thought_budget;
  Json template_variables;  // Null, or an object.
  bool ignore_eos = false;

  // run and chat
  std::optional<std::string> prompt;
  std::vector<std::string> images;
  std::optional<std::string> system;
  std::optional<std::string> messages_file;
  std::optional<std::string> schema;
  std::optional<std::string> resumed_chat;
  bool continues_chat = false;
  bool quiet = false;
  bool raw = false;
  bool wait_for_stdin = false;

  // serve and app
  std::string host = "127.0.0.1";
  int port = 8080;
  std::string api_key;
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> allowed_origins;
  int idle_seconds = 60;
  std::optional<double> keep_alive_seconds;
  std::string alias;
  bool no_browser = false;

  // bench
  std::optional<std::string> prompts_file;
  std::optional<int> prompt_tokens;
  std::optional<std::string> routes_file;
  std::optional<std::string> saved_routes_file;
  TreeRule tree_rule;  // None unless it has a width.
  int repeats = 5;
  bool prompts_only = false;

  // eval
  std::string text_file;
  std::optional<std::string> against;
};

}  // namespace coppice::cli
