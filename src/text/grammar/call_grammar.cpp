#include "text/grammar/call_grammar.h"

#include "text/grammar/harmony_grammar.h"

namespace coppice::grammar {
namespace {

using Form = ToolSyntax::Form;

// A model that was never trained to call tools invents arguments without end, if it may.
ValueStyle style_of(const ToolSyntax& syntax, bool is_strict) {
  const Form form = syntax.form;
  ValueStyle style{.strings = {Quoting::kDouble},
                   .any_space = true,
                   .members = syntax.is_taught ? MemberRules::kInAnyOrder : MemberRules::kAllThatAreValid,
                   .heeds_formats = is_strict};
  style.python = form == Form::kPython || form == Form::kXml || form == Form::kBareKeys;
  if (form == Form::kBareKeys) style.strings.push_back(Quoting::kDelimited);
  if (form == Form::kPython || form == Form::kXml) style.strings.push_back(Quoting::kSingle);
  style.keys = style.strings;
  if (form == Form::kBareKeys) style.keys.push_back(Quoting::kBareKey);
  return style;
}

// Of JSON, after its name.
Expr colon(Automaton& automaton) { return automaton.then(automaton.text(":"), optional_space(automaton)); }

Expr comma(Automaton& automaton) {
  return automaton.sequence({optional_space(automaton), automaton.text(","), optional_space(automaton)});
}

Expr arguments_key(Automaton& automaton) {
  return automaton.then(automaton.either({automaton.text(R"("arguments")"), automaton.text(R"("parameters")")}),
                        colon(automaton));
}

}  // namespace

CallGrammar::CallGrammar(Automaton& automaton, Speller& speller, NumberGrammar& numbers, const ToolSyntax& syntax,
                         const ToolSet& tools, const ChatRequest& request)
    : automaton_(automaton),
      speller_(speller),
      numbers_(numbers),
      syntax_(syntax),
      tools_(tools),
      forced_(request.forced_tool.empty() ? std::nullopt : tools.find(request.forced_tool)),
      single_(!request.parallel_calls || forced_),
      call_rule_(automaton.add_rule([this](std::span<const uint32_t> /*none*/) { return call(); })),
      name_last_rule_(automaton.add_rule([this](std::span<const uint32_t> /*none*/) {
        return each_tool([&](uint32_t tool) {
          return automaton_.sequence(
              {arguments(tool), comma(automaton_), automaton_.text(R"("name")"), colon(automaton_), quoted_name(tool)});
        });
      })),
      arguments_rule_(
          automaton.add_rule([this](std::span<const uint32_t> tool) { return expand_arguments(tool[0]); })) {}

bool CallGrammar::is_list() const { return syntax_.form == Form::kJsonList || syntax_.form == Form::kPython; }

Expr CallGrammar::among_text(Expr first_text) {
  const Expr text = automaton_.without(start_of_call());
  const Expr later = single_ ? kEmptyText : automaton_.then(text, automaton_.repeat(automaton_.then(block(), text)));
  return automaton_.then(automaton_.both({text, first_text}), automaton_.maybe(automaton_.then(block(), later)));
}

Expr CallGrammar::alone() {
  if (syntax_.form == Form::kHarmony) return automaton_.call(call_rule_, {});  // A call ends its reply.
  const Expr more =
      automaton_.repeat(automaton_.then(optional_space(automaton_), block()), 0, single_ || is_list() ? 0 : kUnbounded);
  return automaton_.then(block(), more);
}

// The text after which CallSplitter takes what follows for a call.
Expr CallGrammar::start_of_call() {
  if (syntax_.openers.empty()) {
    std::vector<Expr> names;
    for (uint32_t tool = 0; tool < tools_.size(); ++tool) names.push_back(quoted_name(tool));
    return automaton_.then(bare_opening(), automaton_.either(names));
  }
  std::vector<Expr> openers;
  for (const std::string& opener : syntax_.openers) openers.push_back(automaton_.text(opener));
  return automaton_.either(openers);
}

Expr CallGrammar::bare_opening() {
  std::vector<Expr> openings;
  for (const std::string_view opening : ToolSyntax::kBareOpenings) openings.push_back(automaton_.text(opening));
  return automaton_.then(automaton_.either(openings), optional_space(automaton_));
}

Expr CallGrammar::block() {
  const Expr space = optional_space(automaton_);
  Expr calls = automaton_.call(call_rule_, {});
  if (syntax_.openers.empty()) return calls;
  if (is_list()) {
    const Expr more = automaton_.repeat(automaton_.then(comma(automaton_), calls), 0, single_ ? 0 : kUnbounded);
    const Expr list = automaton_.sequence({automaton_.text("["), space, calls, more, space, automaton_.text("]")});
    calls = syntax_.form == Form::kJsonList ? automaton_.either({list, calls}) : list;
  }
  const Expr closer = syntax_.closer.empty() ? kEmptyText : automaton_.then(space, automaton_.text(syntax_.closer));
  return automaton_.sequence({start_of_call(), space, calls, closer});
}

Expr CallGrammar::each_tool(FunctionRef<Expr(uint32_t)> make) {
  if (forced_) return make(static_cast<uint32_t>(*forced_));
  std::vector<Expr> options;
  for (uint32_t tool = 0; tool < tools_.size(); ++tool) options.push_back(make(tool));
  return automaton_.either(options);
}

Expr CallGrammar::quoted_name(uint32_t tool) {
  const Expr quote = automaton_.text("\"");
  return automaton_.sequence({quote, speller_.exactly(tools_.name(tool), Spelling::kJson), quote});
}

Expr CallGrammar::named_call(std::string_view before, Expr between) {
  return automaton_.then(automaton_.text(before), each_tool([&](uint32_t tool) {
                           return automaton_.sequence({automaton_.text(tools_.name(tool)), between, arguments(tool)});
                         }));
}

Expr CallGrammar::call() {
  switch (syntax_.form) {
    case Form::kXml:
      return named_call("<function=", automaton_.text(">"));
    case Form::kBareKeys:
      return named_call("call:", kEmptyText);
    case Form::kPython:
      return named_call("", kEmptyText);
    case Form::kNamedJson: {
      const Expr symbol =
          automaton_.either({automaton_.range('0', '9'), automaton_.range('A', 'Z'), automaton_.range('a', 'z')});
      const Expr id = automaton_.maybe(automaton_.text("[CALL_ID]", automaton_.repeat(symbol, 9, 9)));
      return named_call("", automaton_.sequence({id, automaton_.text("[ARGS]"), optional_space(automaton_)}));
    }
    case Form::kHarmony:
      return automaton_.either({harmony_call(true), harmony_call(false)});
    default:
      return json_call();
  }
}

Expr CallGrammar::harmony_call(bool channel_first) {
  HarmonyGrammar headers(automaton_);
  const Expr between = automaton_.then(headers.after_name(channel_first), optional_space(automaton_));
  return automaton_.then(headers.before_name(channel_first), named_call("", between));
}

Expr CallGrammar::json_call() {
  const Expr space = optional_space(automaton_);
  const Expr key = automaton_.then(comma(automaton_), arguments_key(automaton_));
  const Expr name_first = each_tool([&](uint32_t tool) {
    const Expr given = automaton_.then(key, arguments(tool));
    return automaton_.then(quoted_name(tool), tools_.may_omit_arguments(tool) ? automaton_.maybe(given) : given);
  });
  const Expr end = automaton_.then(space, automaton_.text("}"));
  if (syntax_.openers.empty()) return automaton_.sequence({bare_opening(), name_first, end});
  const Expr members =
      automaton_.either({automaton_.sequence({automaton_.text(R"("name")"), colon(automaton_), name_first}),
                         automaton_.then(arguments_key(automaton_), automaton_.call(name_last_rule_, {}))});
  return automaton_.sequence({automaton_.text("{"), space, members, end});
}

Expr CallGrammar::expand_arguments(uint32_t tool) {
  if (!values_.contains(tool)) {
    automaton_.refuse_hurry();
    automaton_.spend(100 + 100 * static_cast<int64_t>(tools_.schema(tool).shapes.size()));
    values_.try_emplace(tool, automaton_, speller_, numbers_, tools_.schema(tool).shapes,
                        style_of(syntax_, tools_.is_strict(tool)));
  }
  using Frame = ValueGrammar::Frame;
  const Frame frame = syntax_.form == Form::kXml      ? Frame::kXml
                      : syntax_.form == Form::kPython ? Frame::kKeywords
                                                      : Frame::kBraces;
  return values_.at(tool).objects(tools_.schema(tool).arguments, frame);
}

}  // namespace coppice::grammar
