// The only file that includes CLI11, which is slow to compile.

#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <limits>

#include "api/engine_settings.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/completions.h"
#include "cli/numbers.h"
#include "cli/terminal.h"
#include "store/suggestions.h"
#include "text/chat_request.h"

namespace coppice::cli {
namespace {

constexpr int kServerParallel = 8;
constexpr int kMaxInt = std::numeric_limits<int>::max();

class FlagValue final : public SettingValue {
 public:
  FlagValue(const char* flag, std::string text) : flag_(flag), text_(std::move(text)) {}

  std::string name() const override { return flag_; }
  std::string text() const override { return text_; }
  bool is(std::string_view word) const override { return text_ == word; }
  int integer(int low, int high) const override { return static_cast<int>(parse_integer(text_, flag_, low, high)); }
  float number(float low, float high) const override { return parse_real(text_, flag_, low, high); }
  uint64_t bytes() const override { return parse_size(text_, flag_); }

 private:
  const char* flag_;
  std::string text_;
};

// Declares one command's arguments. Values reach us as typed: CLI11's own conversions read 010 as octal, let NaN
// through a range, and give brackets in text a meaning.
class Arguments {
 public:
  explicit Arguments(CLI::App* command) : command_(command) {}

  // Puts the arguments that follow under this heading in --help.
  void heading(const char* name) { command_->option_defaults()->group(name); }

  CLI::Option* value(const char* name, const char* type, const char* help,
                     const std::function<void(const std::string&)>& store) {
    const CLI::callback_t store_each = [store](const CLI::results_t& values) {
      for (const std::string& value : values) store(value);
      return true;
    };
    CLI::Option* option = command_->add_option(name, store_each, help)->type_name(type);
    return name[0] == '-' ? option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll) : option;
  }

  CLI::Option* text(const char* name, const char* type, const char* help, auto& target) {
    return value(name, type, help, [&target](const std::string& text) { target = text; });
  }

  // All the remaining words, with spaces between. CLI11's own lists would take brackets apart.
  void words(const char* name, const char* help, std::optional<std::string>& target) {
    const auto add_word = [&target](const std::string& word) {
      target ? target->append(" ").append(word) : target.emplace(word);
    };
    constexpr int kAny = CLI::detail::expected_max_vector_size;
    value(name, "", help, add_word)->expected(kAny, kAny)->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }

  CLI::Option* integer(const char* name, const char* help, int low, int high, auto& target) {
    return value(name, "N", help, [=, &target](const std::string& text) {
      target = static_cast<int>(parse_integer(text, name, low, high));
    });
  }

  // Runs if this is the command, before its arguments are stored.
  void default_to(const std::function<void()>& set) {
    command_->preparse_callback([set](size_t /*arguments*/) { set(); });
  }

  CLI::Option* setting(std::string_view name, EngineOptions& engine, const char* other_help = nullptr) {
    const EngineSetting& known = *find_engine_setting(name);
    return value(known.flag, known.values.c_str(), other_help != nullptr ? other_help : known.help,
                 [&known, &engine](const std::string& text) { known.read(FlagValue(known.flag, text), engine); });
  }

  template <class Number>
  void sampling(const SamplingField& field, std::optional<Number>& target) {
    std::string flag = std::string("--") + field.name;
    std::ranges::replace(flag, '_', '-');
    value(flag.c_str(), std::is_integral_v<Number> ? "N" : "X", field.help, [=, &target](const std::string& text) {
      const FlagValue given(flag.c_str(), text);
      if constexpr (std::is_integral_v<Number>) {
        target = given.integer(static_cast<int>(field.low), static_cast<int>(field.high));
      } else {
        target = given.number(static_cast<float>(field.low), static_cast<float>(field.high));
      }
    });
  }

  CLI::Option* flag(const char* name, const char* help, bool& target) {
    return command_->add_flag_callback(
        name, [&target] { target = true; }, help);
  }

 private:
  CLI::App* command_;
};

[[noreturn]] void refuse_choice(const char* name, const char* choices, const std::string& text) {
  fail(ErrorKind::kInvalidArgument, "{} must be {}, not \"{}\"", name, choices, text);
}

void add_json_flag(Arguments& add, Options& options) { add.flag("--json", "Print one JSON object", options.json); }

CLI::Option* add_model(Arguments& add, Options& options) {
  return add.text("MODEL", "", "An installed name, or a catalogue name, hub repo or folder to pull on first use",
                  options.model);
}

void add_name(Arguments& add, Options& options) {
  add.text("NAME", "", "An installed model", options.model)->required();
}

void add_draft(Arguments& add, Options& options) {
  add.text("--draft", "auto|off|lookup|recycle|mtp|MODEL", "Where drafts come from; MODEL may be a trained drafter",
           options.draft);
}

void add_memory_options(Arguments& add, EngineOptions& engine) {
  for (const char* name : {"device", "gpu_memory", "memory", "kv"}) add.setting(name, engine);
}

void add_machine_options(Arguments& add, EngineOptions& engine) {
  add.heading("Machine");
  add.setting("threads", engine);
  add_memory_options(add, engine);
  add.setting("skip_experts", engine);
}

void add_generation_options(Arguments& add, Options& options) {
  add.heading("Reply");
  add.integer("--max-tokens", "The longest reply", 1, kMaxInt, options.max_tokens);
  add.value("--stop", "TEXT", "End the answer before this text; may be repeated", [&options](const std::string& text) {
    if (text.empty()) fail(ErrorKind::kInvalidArgument, "--stop must not be empty");
    options.stop.push_back(text);
  });
  add.flag("--ignore-eos", "Go on past the model's own end of reply", options.ignore_eos);
  add.value("--thinking", "on|off", "Whether the model thinks before it answers", [&options](const std::string& text) {
    if (text != "on" && text != "off") refuse_choice("--thinking", "on or off", text);
    options.thinking = text == "on";
  });
  add.value("--reasoning-effort", "LEVEL", "How long the model thinks, if it has levels: low, medium or high",
            [&options](const std::string& text) {
              if (std::ranges::count(kReasoningEfforts, text) == 0)
                refuse_choice("--reasoning-effort", "minimal, low, medium, high, xhigh or max", text);
              options.reasoning_effort = text;
            });
  add.setting("context", options.engine);

  add.heading("Sampling (defaults come from the model)");
  visit_sampling_fields([&](const SamplingField& field, auto& setting) { add.sampling(field, setting); },
                        options.sampling);
  add.value("--seed", "N", "The same seed gives the same reply (default: a fresh one)",
            [&options](const std::string& text) {
              options.seed = parse_integer(text, "--seed", 0, std::numeric_limits<uint64_t>::max());
            });

  add.heading("Drafts (they change the speed, never the text)");
  add_draft(add, options);
  add.integer("--draft-vocab", "Tokens that a draft model has beside those of the text (default: a sixth)", 1,
              kMaxVocab, options.engine.draft_vocab);
  add.setting("tree_size", options.engine);
  add_machine_options(add, options.engine);
}

void declare_pull(Arguments add, Options& options) {
  add.text("SOURCE", "",
           "A catalogue name, a hub repo (owner/name, with @revision or :Q4_K_M), a folder or a GGUF file",
           options.model)
      ->required();
  add.value("--quant", "q4|q5|q6|q8|f16", "Bits for each weight (default: q4)", [&options](const std::string& text) {
    options.quant = parse_quant(text);
    if (!options.quant) refuse_choice("--quant", "q4, q5, q6, q8 or f16", text);
  });
  add.text("--name", "NAME", "Install it under this name", options.name);
  add.text("--target", "MODEL", "The installed model that this trained drafter is for", options.target);
  add.flag("--random-weights", "Build it from config.json alone, for timing", options.random_weights);
  add.flag("--calibrate", "Round the weights with care for how the model uses them: slow, and more accurate",
           options.calibrate);
  add.text("--calibration-text", "FILE", "Calibrate on this text, not the built-in one", options.calibration_file);
  add.flag("--force", "Download it even if it needs more memory than this machine has", options.force);
}

void declare_catalogue(Arguments add, Options& options) {
  add.setting("memory", options.engine, "Judge against this much memory, not the machine's");
  add_json_flag(add, options);
}

void declare_run(Arguments add, Options& options) {
  add_model(add, options)->required();
  add.words("PROMPT", "Follows any text that is piped to standard input; it needs no quotes", options.prompt);
  add.flag("--stdin", "Wait for standard input, however late it starts", options.wait_for_stdin);
  CLI::Option* messages = add.text("--messages-file", "FILE", "A JSON list of messages or a Chat Completions request",
                                   options.messages_file);
  CLI::Option* system = add.text("--system", "TEXT", "The system message", options.system);
  add.flag("--raw", "Continue the prompt without the chat template", options.raw)->excludes(messages)->excludes(system);
  add.text("--schema", "FILE", "Answer in JSON of this JSON Schema, given as a file or as its text", options.schema);
  add.flag("-q,--quiet", "Leave out the thought, and the lines about the model and its speed", options.quiet);
  add_json_flag(add, options);
  add_generation_options(add, options);
}

void declare_chat(Arguments add, Options& options) {
  add_model(add, options);
  add.text("--system", "TEXT", "The system message", options.system);
  add.text("--resume", "CHAT", "Go on with the saved chat that has this id, title or phrase", options.resumed_chat);
  add.flag("--continue", "Go on with the saved chat that was changed last", options.continues_chat)
      ->excludes("--resume");
  add_generation_options(add, options);
}

void declare_serve(Arguments add, Options& options, bool is_app) {
  add_model(add, options);
  if (is_app) add.flag("--no-browser", "Only print the page's address", options.no_browser);
  add.text("--host", "HOST", "Where to listen (default: 127.0.0.1)", options.host);
  add.integer("--port", "0 takes any that is free (default: 8080)", 0, 65535, options.port);
  add.value("--api-key", "KEY", "Demand this key on all routes but /health (default: $COPPICE_API_KEY)",
            [&options](const std::string& text) {
              if (text.empty()) fail(ErrorKind::kInvalidArgument, "--api-key must not be empty");
              options.api_key = text;
            });
  add.value("--allow-host", "NAME", "Also answer to this host name; may be repeated",
            [&options](const std::string& text) { options.allowed_hosts.push_back(text); });
  add.value("--allow-origin", "URL", "Let the pages of this origin call the server; may be repeated",
            [&options](const std::string& text) { options.allowed_origins.push_back(text); });
  add.setting("parallel", options.engine);
  add.default_to([&options] { options.engine.parallel = kServerParallel; });
  add.integer("--queue", "Further requests that may wait (default: 64)", 0, 200, options.engine.queue);
  add.integer("--idle-timeout", "Seconds that a client may be silent (default: 60)", 1, 86400, options.idle_seconds);
  add_generation_options(add, options);
}

void declare_bench(Arguments add, Options& options) {
  add_model(add, options)->required();
  CLI::Option* prompts =
      add.text("--prompts", "FILE", "Also answer these JSON lines of {task, id, messages}", options.prompts_file);
  add.flag("--prompts-only", "Skip the timing of single passes", options.prompts_only)->needs(prompts);
  add.integer("--prompt-tokens", "Context for the timed passes (default: 256)", 1, kMaxContext, options.prompt_tokens);
  add.integer("--repeats", "Timings behind each median (default: 5)", 1, 1000, options.repeats);
  CLI::Option* routes = add.text("--routes", "FILE", "Decode with the experts in this route file", options.routes_file);
  add.text("--save-routes", "FILE", "Write the replies' experts as a route file; turns drafts off",
           options.saved_routes_file)
      ->needs(prompts)
      ->excludes(routes);
  add.integer("--tree-width", "Grow trees by a fixed rule, N wide, from the draft model alone", 1, 8,
              options.tree_rule.width);
  add.integer("--tree-rounds", "That rule's passes of the draft model (default: none, for DFlash's marginals)", 0, 31,
              options.tree_rule.rounds);
  add_json_flag(add, options);
  add_generation_options(add, options);
}

void declare_eval(Arguments add, Options& options) {
  add_model(add, options)->required();
  add.text("--text", "FILE", "The UTF-8 text to score", options.text_file)->required();
  add.text("--against", "MODEL", "Also give KL and top-1 agreement against this model", options.against);
  add.setting("context", options.engine, "Tokens in each window (default: 1024)");
  add.integer("--max-tokens", "Score only the start of the text", 2, kMaxInt, options.max_tokens);
  add_json_flag(add, options);
  add_machine_options(add, options.engine);
}

const CLI::App& find_command(const CLI::App& app, const std::string& name) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (command->check_name(name)) return *command;
    names.push_back(command->get_name());
  }
  const std::string suggestion = suggest_word(name, names);
  fail(ErrorKind::kInvalidArgument, "there is no command \"{:.80}\"{}", name,
       suggestion.empty() ? "; `coppice help` lists them" : suggestion);
}

}  // namespace

Invocation parse_command_line(int argc, const char* const* argv) {
  Invocation invocation;
  Options& options = invocation.options;
  CLI::App app("Runs language models on this machine, checking a tree of drafted tokens in each pass.", "coppice");
  app.set_version_flag("--version", "coppice " COPPICE_VERSION);
  app.require_subcommand(0, 1);
  const auto command = [&](const char* name, const char* help, void (*function)(const Options&)) {
    return Arguments(
        app.add_subcommand(name, help)->callback([&invocation, function] { invocation.command = function; }));
  };

  declare_run(command("run", "Answer one prompt", run_command), options);
  declare_chat(command("chat", "Hold a conversation", chat_command), options);
  declare_serve(command("app", "Open the chat page", app_command), options, true);
  declare_serve(command("serve", "Serve the OpenAI and Anthropic APIs", serve_command), options, false);
  declare_pull(command("pull", "Download and install a model", pull_command), options);
  declare_catalogue(
      command("catalogue", "List the models with short names, and which fit this machine", catalogue_command), options);
  app.get_subcommand("catalogue")->alias("catalog");
  Arguments list = command("list", "List the installed models", list_command);
  add_json_flag(list, options);
  app.get_subcommand("list")->alias("ls");
  Arguments devices = command("devices", "List the processors that can run a model", devices_command);
  devices.flag("--json", "Print a JSON list", options.json);
  Arguments doctor = command("doctor", "Check and time each of them, for a bug report", doctor_command);
  add_json_flag(doctor, options);
  Arguments show = command("show", "Describe an installed model", show_command);
  add_name(show, options);
  add_json_flag(show, options);
  show.setting("context", options.engine, "Plan for this window (default: the longest that fits)");
  add_draft(show, options);
  add_memory_options(show, options.engine);
  Arguments verify = command("verify", "Check an installed model against its checksums", verify_command);
  add_name(verify, options);
  Arguments rm = command("rm", "Remove a model, or an unfinished pull", rm_command);
  add_name(rm, options);
  app.get_subcommand("rm")->alias("remove");
  declare_bench(command("bench", "Measure speed", bench_command), options);
  declare_eval(command("eval", "Measure perplexity, or distance from another model", eval_command), options);
  const auto complete = [&app](const std::string& shell) {
    print_completions(shell, words_of(app));
    throw CLI::Success();
  };
  command("completions", "Print a shell's completions", nullptr)
      .value("SHELL", "bash|zsh|fish", "", complete)
      ->required();
  std::string topic;
  command("help", "Print a command's options", nullptr).text("COMMAND", "", "", topic);

  try {
    if (argc > 1 && argv[1][0] != '-') find_command(app, argv[1]);
    app.parse(argc, argv);
    if (invocation.command == nullptr) {
      app.clear();  // Or it would describe `help` itself.
      print(topic.empty() ? app.help() : find_command(app, topic).help(app.get_name()));
    }
  } catch (const CLI::Success& answer) {
    app.exit(answer);
    invocation.command = nullptr;
  } catch (const CLI::ParseError& error) {
    fail(ErrorKind::kInvalidArgument, "{} (see --help)", error.what());
  }
  // One that cannot be used is refused before anything is downloaded.
  if (invocation.command != nullptr && options.engine.device != kAnyDevice) choose_devices(options.engine.device);
  return invocation;
}

}  // namespace coppice::cli
