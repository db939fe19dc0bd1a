#include "cli/completions.h"

#include <algorithm>

#include "base/error.h"
#include "cli/terminal.h"

namespace coppice::cli {
namespace {

// Each script asks _coppice_words COMMAND PREVIOUS_WORD what may come next. In its answer MODEL stands for the
// installed models, and FILE for files. Names never pass through the shell's expansions.
constexpr std::string_view kBashCompleter = R"sh(
_coppice() {
  local line=${COMP_LINE:0:COMP_POINT} words word name names=()
  read -ra words <<<"$line"
  [[ $line != *[[:space:]] ]] || words+=("")
  local count=${#words[@]}
  local current=${words[count - 1]} command=${words[1]}
  ((count > 2)) || command=
  COMPREPLY=()
  for word in $(_coppice_words "$command" "${words[count - 2]}"); do
    case $word in
      FILE) [[ $current == -* ]] || compopt -o default 2>/dev/null ;;
      MODEL) while IFS= read -r name; do names+=("$(printf %q "$name")"); done < <(_coppice_models) ;;
      -*) [[ $current != -* ]] || names+=("$word") ;;
      *) names+=("$word") ;;
    esac
  done
  local kept= # Bash replaces only what follows the last colon.
  [[ $COMP_WORDBREAKS != *:* ]] || kept=${current%"${current##*:}"}
  for name in "${names[@]}"; do
    [[ $name != "$current"* ]] || COMPREPLY+=("${name#"$kept"}")
  done
}
complete -F _coppice coppice
)sh";

constexpr std::string_view kZshCompleter = R"sh(
_coppice() {
  local word command=$words[2] before=$compstate[nmatches]
  ((CURRENT > 2)) || command=
  for word in $(_coppice_words "$command" "$words[CURRENT-1]"); do
    case $word in
      FILE) [[ $PREFIX == -* ]] || _files ;;
      MODEL) compadd -- ${(f)"$(_coppice_models)"} ;;
      -*) [[ $PREFIX != -* ]] || compadd -- $word ;;
      *) compadd -- $word ;;
    esac
  done
  ((compstate[nmatches] > before))
}
if [[ $funcstack[1] == _coppice ]]; then _coppice "$@"; else compdef _coppice coppice; fi
)sh";

constexpr std::string_view kFishCompleter = R"sh(
function _coppice
  set -l words (commandline -opc)
  for word in (_coppice_words "$words[2]" "$words[-1]" | string split ' ')
    switch $word
      case FILE
        __fish_complete_path (commandline -ct)
      case MODEL
        _coppice_models
      case '-*'
        string match -q -- '-*' (commandline -ct); and printf '%s\n' $word
      case '*'
        printf '%s\n' $word
    end
  end
end
complete -c coppice -f -a '(_coppice)'
)sh";

constexpr std::string_view kListModels = "command coppice list 2>/dev/null | sed -e 1d -e 's/  .*//'";

std::string values_of(const ArgumentWords& argument) {
  if (argument.name == "MODEL" || argument.name == "NAME") return "MODEL";
  if (argument.name == "SOURCE") return "FILE";
  std::string words = argument.type;
  if (words != "FILE" && words != "MODEL" && words.find('|') == std::string::npos) return "";
  std::replace(words.begin(), words.end(), '|', ' ');
  return words;
}

// Patterns for "COMMAND,PREVIOUS_WORD", each with what may follow. The first that matches counts.
std::vector<std::pair<std::string, std::string>> completion_rules(const std::vector<CommandWords>& commands) {
  std::vector<std::pair<std::string, std::string>> rules;
  std::string names;
  for (const CommandWords& command : commands) {
    names += command.name + " ";
    std::string words;
    for (const ArgumentWords& argument : command.arguments) {
      const bool is_option = argument.name.starts_with("-");
      words += (is_option ? argument.name : values_of(argument)) + " ";
      if (is_option && !argument.type.empty())
        rules.emplace_back(command.name + "," + argument.name, values_of(argument));
    }
    rules.emplace_back(command.name + ",*", words);
  }
  rules.emplace_back(",*", names + "--help --version");
  return rules;
}

}  // namespace

void print_completions(const std::string& shell, const std::vector<CommandWords>& commands) {
  if (shell != "bash" && shell != "zsh" && shell != "fish")
    fail(ErrorKind::kInvalidArgument, "SHELL must be bash, zsh or fish, not \"{}\"", shell);
  std::string cases;
  for (const auto& [pattern, words] : completion_rules(commands)) {
    cases += shell == "fish" ? fmt::format("    case '{}'\n      printf '%s\\n' '{}'\n", pattern, words)
                             : fmt::format("    {}) printf '%s\\n' '{}' ;;\n", pattern, words);
  }
  if (shell == "fish") {
    return print(
        fmt::format("function _coppice_models\n  {}\nend\n\n"
                    "function _coppice_words\n  switch \"$argv[1],$argv[2]\"\n{}  end\nend\n{}",
                    kListModels, cases, kFishCompleter));
  }
  print(fmt::format("{}_coppice_models() {{ {}; }}\n\n_coppice_words() {{\n  case \"$1,$2\" in\n{}  esac\n}}\n{}",
                    shell == "zsh" ? "#compdef coppice\n" : "", kListModels, cases,
                    shell == "zsh" ? kZshCompleter : kBashCompleter));
}

}  // namespace coppice::cli
