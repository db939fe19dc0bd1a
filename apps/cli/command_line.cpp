// The only file that includes CLI11, which is slow to compile.

#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <limits>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/completions.h"
#include "cli/llama_flags.h"
#include "cli/numbers.h"
#include "cli/serve_options.h"
#include "cli/settings_file.h"
#include "cli/terminal.h"
#include "store/suggestions.h"

namespace coppice::cli {
namespace {

constexpr int kServerParallel = 8;
constexpr int kMaxInt = std::numeric_limits<int>::max();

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
    return value(name, "N", help, [=, &target](const std::string& text) { target = parse_int(text, name, low, high); });
  }

  // Runs if this is the command, before its arguments are stored.
  void default_to(const std::function<void()>& set) {
    command_->preparse_callback([set](size_t /*arguments*/) { set(); });
  }

  CLI::Option* option(const OptionSpec& spec) {
    if (!spec.type.empty()) return value(spec.flag.c_str(), spec.type.c_str(), spec.help, spec.store);
    return command_->add_flag_callback(
        spec.flag, [store = spec.store] { store("on"); }, spec.help);
  }

  void options(const std::vector<OptionSpec>& specs) {
    for (const OptionSpec& spec : specs) option(spec);
  }

  void group(const OptionGroup& group) {
    heading(group.heading);
    options(group.options);
  }

  void setting(std::string_view name, EngineOptions& engine, const char* help) {
    option(engine_option(name, engine, help));
  }

  CLI::Option* flag(const char* name, const char* help, bool& target) {
    return command_->add_flag_callback(
        name, [&target] { target = true; }, help);
  }

 private:
  CLI::App* command_;
};

void add_json_flag(Arguments& add, Options& options) { add.flag("--json", "Print one JSON object", options.json); }

CLI::Option* add_model(Arguments& add, Options& options) {
  return add.text("MODEL", "", "An installed name, or a catalogue name, hub repo or folder to pull on first use",
                  options.model);
}

void add_name(Arguments& add, Options& options) {
  add.text("NAME", "", "An installed model", options.model)->required();
}

void add_generation_options(Arguments& add, Options& options) {
  for (const OptionGroup& group : generation_options(options)) add.group(group);
}

void declare_pull(Arguments add, Options& options) {
  add.text("SOURCE", "",
           "A catalogue name, a hub repo (owner/name, with @revision or :Q4_K_M), a folder or a GGUF file",
           options.model)
      ->required();
  add.value("--quant", "q4|q5|q6|q8|f16", "Bits for each weight (default: q4, or q8 for an embedder)",
            [&options](const std::string& text) {
              options.quant = parse_quant(text);
              if (!options.quant) refuse_choice("--quant", "q4, q5, q6, q8 or f16", text);
            });
  add.text("--name", "NAME", "Install it under this name", options.name);
  add.text("--target", "MODEL", "The installed model that this trained drafter is for", options.target);
  add.flag("--random-weights", "Build it from config.json alone, for timing", options.random_weights);
  add.flag("--calibrate", "Round the weights with care for how the model uses them: slow, and more accurate",
           options.calibrate);
  add.text("--calibration-text", "FILE", "Calibrate on this text, not the built-in one", options.calibration_file);
  add.setting("tower", options.engine, "Also install a vision tower now: the model's own (auto), or this one");
  add.default_to([&options] { options.engine.tower = "off"; });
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
  CLI::Option* image = add.option(
      list_option("--image", "FILE", "A PNG, JPEG or WebP picture to ask about; may be repeated", options.images));
  add.flag("--raw", "Continue the prompt without the chat template", options.raw)
      ->excludes(messages)
      ->excludes(system)
      ->excludes(image);
  add.text("--schema", "FILE", "Answer in JSON of this JSON Schema, given as a file or as its text", options.schema);
  add.flag("-q,--quiet", "Leave out the thought, and the lines about the model and its speed", options.quiet);
  add_json_flag(add, options);
  add_generation_options(add, options);
}

void declare_chat(Arguments add, Options& options) {
  add_model(add, options);
  add.text("--system", "TEXT", "The system message", options.system);
  add.option(list_option("--image", "FILE", "A picture for the first message; may be repeated", options.images));
  add.text("--resume", "CHAT", "Go on with the saved chat that has this id, title or phrase", options.resumed_chat);
  add.flag("--continue", "Go on with the saved chat that was changed last", options.continues_chat)
      ->excludes("--resume");
  add_generation_options(add, options);
}

void declare_serve(Arguments add, Options& options, bool is_app) {
  CLI::Option* model = add_model(add, options);
  if (is_app) add.flag("--no-browser", "Only print the page's address", options.no_browser);
  if (!is_app) add.option(alias_option(options))->needs(model);
  add.options(server_options(options));
  add.options(served_model_options(options));
  add.default_to([&options] { options.engine.parallel = kServerParallel; });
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
  add.group(machine_options(options.engine));
}

// The settings that this command has a flag for, unless that was given.
std::vector<Setting> settings_for(const CLI::App& command) {
  const std::string& name = command.get_name();
  if (name != "run" && name != "chat" && name != "serve" && name != "app" && name != "ps") return {};
  std::vector<Setting> settings = read_settings_file();
  std::erase_if(settings, [&](const Setting& setting) {
    const CLI::Option* option = command.get_option_no_throw(setting.flag);
    return option == nullptr || option->count() > 0;
  });
  return settings;
}

// In reverse, as CLI11 takes them.
std::vector<std::string> arguments_to_parse(int argc, const char* const* argv) {
  std::vector<std::string> arguments(argv + std::min(argc, 1), argv + argc);
  if (!arguments.empty() && arguments.front() == "serve") arguments = translate_llama_flags(arguments);
  std::ranges::reverse(arguments);
  return arguments;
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
  app.allow_windows_style_options(false);  // A prompt or a path may start with a slash.
  app.require_subcommand(0, 1);
  const auto command = [&](const char* name, const char* help, void (*function)(const Options&)) {
    return Arguments(
        app.add_subcommand(name, help)->callback([&invocation, function] { invocation.command = function; }));
  };

  declare_run(command("run", "Answer one prompt", run_command), options);
  declare_chat(command("chat", "Hold a conversation", chat_command), options);
  declare_serve(command("app", "Open the chat page", app_command), options, true);
  declare_serve(command("serve", "Serve the OpenAI, Anthropic, llama-server and Ollama APIs", serve_command), options,
                false);
  app.get_subcommand("serve")->footer("llama-server's common flags are taken too, such as -m, -hf, -c and -np.");
  Arguments ps = command("ps", "List the models that a server has loaded", ps_command);
  ps.options(address_options(options));
  add_json_flag(ps, options);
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
  show.option(draft_option(options));
  show.options(memory_options(options.engine));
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
    app.parse(arguments_to_parse(argc, argv));
    if (invocation.command == nullptr) {
      app.clear();  // Or it would describe `help` itself.
      print(topic.empty() ? app.help() : find_command(app, topic).help(app.get_name()));
    } else {
      options.settings = settings_for(*app.get_subcommands().front());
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
