#include "text/jinja/evaluator.h"

#include <algorithm>

#include "text/jinja/access.h"
#include "text/jinja/filters.h"
#include "text/jinja/globals.h"
#include "text/jinja/methods.h"
#include "text/jinja/predicates.h"
#include "text/jinja/print.h"
#include "text/jinja/sequences.h"

namespace coppice::jinja {

// Only the block being run owns its scope, so a scope that still exists has a parent that does too.
struct Scope {
  const Scope* parent = nullptr;
  Entries variables = {};
};

namespace {

class Evaluator {
 public:
  Evaluator(std::time_t now, size_t max_output_bytes) : globals_(now), max_output_bytes_(max_output_bytes) {}

  Text render(const Block& program, Entries variables) {
    try {
      Text out;
      run(program, share(Scope{.variables = std::move(variables)}), out);
      return out;
    } catch (const Error& error) {
      fail(error.kind(), "chat template, line {}: {}", line_, error.what());
    }
  }

 private:
  using ScopePointer = std::shared_ptr<Scope>;
  enum class Flow { kNext, kBreak, kContinue };

  // Pays for one node, and makes its line the one that errors name until it is done.
  class Visit {
   public:
    Visit(Evaluator& evaluator, int line) : evaluator_(evaluator), outer_line_(std::exchange(evaluator.line_, line)) {
      Budget::spend();
      if (++evaluator.depth_ > kMaxEvaluationDepth) {
        fail(ErrorKind::kOutOfMemory, "evaluation is nested more than {} levels deep", kMaxEvaluationDepth);
      }
    }

    // Not a destructor, since an error must keep the innermost line.
    template <class Result>
    Result done(Result result) {
      --evaluator_.depth_;
      evaluator_.line_ = outer_line_;
      return result;
    }

   private:
    Evaluator& evaluator_;
    int outer_line_;
  };

  static ScopePointer inner_scope(const ScopePointer& outer) { return share(Scope{.parent = outer.get()}); }

  Flow run(const Block& block, const ScopePointer& scope, Text& out) {
    for (const Statement& statement : block) {
      Visit visit(*this, statement.line);
      if (const Flow flow = visit.done(execute(statement, scope, out)); flow != Flow::kNext) return flow;
    }
    return Flow::kNext;
  }

  Flow execute(const Statement& statement, const ScopePointer& scope, Text& out) {
    switch (statement.type) {
      case Statement::Type::kOutput:
        output(evaluate(statement.expressions[0], *scope), out);
        break;
      case Statement::Type::kIf:
        return run_if(statement, scope, out);
      case Statement::Type::kFor:
        return run_for(statement, scope, out);
      case Statement::Type::kSet:
      case Statement::Type::kFilter:
        return run_set_or_filter(statement, scope, out);
      case Statement::Type::kWith:
        return run_with(statement, scope, out);
      case Statement::Type::kMacro:
        set_entry(scope->variables, statement.name, macro_value(statement, scope));
        break;
      case Statement::Type::kCall:
        run_call_block(statement, scope, out);
        break;
      case Statement::Type::kBreak:
        return Flow::kBreak;
      case Statement::Type::kContinue:
        return Flow::kContinue;
    }
    return Flow::kNext;
  }

  void output(const Value& value, Text& out) const {
    print(value, out);
    if (out.size() > max_output_bytes_) {
      fail(ErrorKind::kOutOfMemory, "the output is longer than {} bytes", max_output_bytes_);
    }
  }

  Flow run_if(const Statement& statement, const ScopePointer& scope, Text& out) {
    for (size_t i = 0; i < statement.blocks.size(); ++i) {
      if (i == statement.expressions.size() || evaluate(statement.expressions[i], *scope).truthy()) {
        return run(statement.blocks[i], scope, out);
      }
    }
    return Flow::kNext;
  }

  Flow run_for(const Statement& statement, const ScopePointer& scope, Text& out) {
    const ScopePointer body = inner_scope(scope);
    const auto loop = share(Loop{.sequence = loop_items(statement, *body)});
    const Items& items = loop->sequence.items();
    const Value loop_value = Value::loop(loop);
    // Jinja also runs the else block when every pass left through break or continue.
    bool completed_a_pass = false;
    for (size_t i = 0; i < items.size(); ++i) {
      Budget::spend();
      loop->index = i;
      body->variables.clear();
      body->variables.emplace_back(loop_name_, loop_value);
      assign(statement.expressions[0], items[i], *body);
      const Flow flow = run(statement.blocks[0], body, out);
      if (flow == Flow::kBreak) break;
      completed_a_pass |= flow == Flow::kNext;
    }
    if (completed_a_pass || statement.blocks.size() == 1) return Flow::kNext;
    return run(statement.blocks[1], inner_scope(scope), out);
  }

  Value loop_items(const Statement& statement, Scope& body) {
    Value all = iterate(evaluate(statement.expressions[1], body));
    if (statement.expressions.size() == 2) return all;
    Items kept;
    for (const Value& item : all.items()) {
      assign(statement.expressions[0], item, body);
      if (evaluate(statement.expressions[2], body).truthy()) kept.push_back(item);
    }
    return Value::sequence(std::move(kept));
  }

  Flow run_set_or_filter(const Statement& statement, const ScopePointer& scope, Text& out) {
    if (!statement.blocks.empty()) {
      Text text;
      if (const Flow flow = run(statement.blocks[0], inner_scope(scope), text); flow != Flow::kNext) return flow;
      captured_ = std::move(text);
    }
    const Value value = evaluate(statement.expressions.back(), *scope);
    if (statement.type == Statement::Type::kSet) {
      assign(statement.expressions[0], value, *scope);
    } else {
      output(value, out);
    }
    return Flow::kNext;
  }

  Flow run_with(const Statement& statement, const ScopePointer& scope, Text& out) {
    const ScopePointer inner = inner_scope(scope);
    for (size_t i = 0; i < statement.expressions.size(); i += 2) {
      assign(statement.expressions[i], evaluate(statement.expressions[i + 1], *scope), *inner);
    }
    return run(statement.blocks[0], inner, out);
  }

  void run_call_block(const Statement& statement, const ScopePointer& scope, Text& out) {
    const Expression& expression = statement.expressions[0];
    const Statement& caller = statement.blocks[0][0];
    const Value callee = evaluate(expression.operands[0], *scope);
    Arguments arguments = arguments_of(expression, *scope);
    set_entry(arguments.named, caller.name, macro_value(caller, scope));
    output(call(callee, arguments), out);
  }

  static Value macro_value(const Statement& macro, const ScopePointer& scope) {
    return Value::callable({.name = macro.name, .macro = &macro, .scope = scope});
  }

  void assign(const Expression& target, const Value& value, Scope& scope) {
    Budget::spend();
    if (target.type == Expression::Type::kVariable) return set_entry(scope.variables, target.value, value);
    if (target.type == Expression::Type::kAttribute) {
      return set_entry(evaluate(target.operands[0], scope).attributes(), target.value, value);
    }
    const Value parts = iterate(value);
    if (parts.items().size() != target.operands.size()) {
      reject("cannot unpack {} values into {} names", parts.items().size(), target.operands.size());
    }
    for (size_t i = 0; i < target.operands.size(); ++i) assign(target.operands[i], parts.items()[i], scope);
  }

  Value evaluate(const Expression& expression, const Scope& scope) {
    Visit visit(*this, expression.line);
    return visit.done(compute(expression, scope));
  }

  Value compute(const Expression& expression, const Scope& scope) {
    using Type = Expression::Type;
    const auto operand = [&](size_t index) { return evaluate(expression.operands[index], scope); };
    switch (expression.type) {
      case Type::kConstant:
        return expression.value;
      case Type::kVariable:
        return look_up(expression.value, scope);
      case Type::kCaptured:
        return std::exchange(captured_, {});
      case Type::kList:
      case Type::kTuple:
      case Type::kDict:
      case Type::kSlice:
        return combine_operands(expression, scope);
      case Type::kAttribute:
        return get_attribute(operand(0), expression.value);
      case Type::kItem:
      case Type::kBinary:
        return combine_pair(expression, scope);
      case Type::kCall:
      case Type::kFilter:
      case Type::kPredicate:
        return apply(expression, scope);
      case Type::kNamed:
      case Type::kSpreadList:
      case Type::kSpreadDict:
        return operand(0);
      case Type::kNot:
        return Value::boolean(!operand(0).truthy());
      case Type::kNegate:
        return negate(operand(0));
      case Type::kComparison:
        return compare(expression, scope);
      case Type::kAnd:
      case Type::kOr: {
        const Value left = operand(0);
        return left.truthy() == (expression.type == Type::kOr) ? left : operand(1);
      }
      case Type::kConditional:
        break;
    }
    return operand(operand(1).truthy() ? 0 : 2);
  }

  static Value look_up(const Value& name, const Scope& innermost) {
    for (const Scope* scope = &innermost; scope; scope = scope->parent) {
      if (const Value* found = find_entry(scope->variables, name.view())) return *found;
    }
    return Globals::has(name.view()) ? Value::callable({.name = name}) : Value::undefined(name);
  }

  Value combine_pair(const Expression& expression, const Scope& scope) {
    const Value left = evaluate(expression.operands[0], scope);
    const Value right = evaluate(expression.operands[1], scope);
    if (expression.type == Expression::Type::kItem) return get_item(left, right);
    return apply_operator(expression.operators[0], left, right);
  }

  Value combine_operands(const Expression& expression, const Scope& scope) {
    Items values;
    for (const Expression& operand : expression.operands) values.push_back(evaluate(operand, scope));
    if (expression.type == Expression::Type::kSlice) return slice(values[0], values[1], values[2], values[3]);
    if (expression.type == Expression::Type::kList) return Value::sequence(std::move(values));
    if (expression.type == Expression::Type::kTuple) return Value::sequence(std::move(values), Kind::kTuple);
    Entries entries;
    for (size_t i = 0; i < values.size(); i += 2) set_entry(entries, values[i], values[i + 1]);
    return Value::dict(std::move(entries));
  }

  Value compare(const Expression& expression, const Scope& scope) {
    Value left = evaluate(expression.operands[0], scope);
    for (size_t i = 0; i < expression.operators.size(); ++i) {
      Value right = evaluate(expression.operands[i + 1], scope);
      if (!apply_operator(expression.operators[i], left, right).truthy()) return Value::boolean(false);
      left = std::move(right);
    }
    return Value::boolean(true);
  }

  Arguments arguments_of(const Expression& expression, const Scope& scope) {
    Arguments arguments;
    for (size_t i = 1; i < expression.operands.size(); ++i) {
      const Expression& argument = expression.operands[i];
      add_argument(argument, evaluate(argument, scope), arguments);
    }
    return arguments;
  }

  static void add_argument(const Expression& argument, const Value& value, Arguments& arguments) {
    if (argument.type == Expression::Type::kNamed) {
      set_entry(arguments.named, argument.value, value);
    } else if (argument.type == Expression::Type::kSpreadDict) {
      for (const auto& [name, item] : value.entries()) set_entry(arguments.named, name, item);
    } else if (argument.type == Expression::Type::kSpreadList) {
      const Value all = iterate(value);
      arguments.positional.insert(arguments.positional.end(), all.items().begin(), all.items().end());
    } else {
      arguments.positional.push_back(value);
    }
  }

  Value apply(const Expression& expression, const Scope& scope) {
    const Value subject = evaluate(expression.operands[0], scope);
    const Arguments arguments = arguments_of(expression, scope);
    if (expression.type == Expression::Type::kCall) return call(subject, arguments);
    if (expression.type == Expression::Type::kFilter) return apply_filter(expression.value.view(), subject, arguments);
    return Value::boolean(apply_predicate(expression.value.view(), subject, arguments));
  }

  Value call(const Value& callee, const Arguments& arguments) {
    const Callable& callable = callee.as_callable();
    if (callable.macro) return call_macro(callable, arguments);
    if (callable.self.is(Kind::kUndefined)) return globals_.call(callable.name.view(), arguments);
    return find_method(callable.self, callable.name.view())(callable.self, arguments);
  }

  Value call_macro(const Callable& callable, const Arguments& arguments) {
    const ScopePointer home = callable.scope.lock();
    if (!home) reject("the macro '{:.80}' is called after the block that defined it", callable.name.view());
    const ScopePointer scope = inner_scope(home);
    bind_parameters(*callable.macro, arguments, *scope);
    Text text;
    run(callable.macro->blocks[0], scope, text);
    return text;
  }

  void bind_parameters(const Statement& macro, const Arguments& arguments, Scope& scope) {
    const std::vector<Expression>& parameters = macro.expressions;
    const size_t given = arguments.positional.size();
    if (given > parameters.size()) {
      reject("the macro '{:.80}' takes at most {} arguments", macro.name.view(), parameters.size());
    }
    for (size_t i = 0; i < given; ++i) set_entry(scope.variables, parameters[i].value, arguments.positional[i]);
    for (const auto& entry : arguments.named) {
      const auto matches = [&](const Expression& parameter) { return equal(parameter.value, entry.first); };
      if (entry.first.view() != "caller" && std::none_of(parameters.begin() + given, parameters.end(), matches)) {
        reject("the macro '{:.80}' got an unexpected argument '{:.80}'", macro.name.view(), entry.first.view());
      }
      set_entry(scope.variables, entry.first, entry.second);
    }
    for (size_t i = given; i < parameters.size(); ++i) {
      if (find_entry(arguments.named, parameters[i].value)) continue;
      set_entry(scope.variables, parameters[i].value, evaluate(parameters[i], scope));
    }
  }

  Globals globals_;
  size_t max_output_bytes_;
  const Value loop_name_ = Value::string("loop");
  Value captured_;  // Read by the first node evaluated after the block ends, so one is enough.
  int line_ = 1;
  int depth_ = 0;
};

}  // namespace

Text evaluate_template(const Block& program, Entries variables, std::time_t now, size_t max_output_bytes) {
  return Evaluator(now, max_output_bytes).render(program, std::move(variables));
}

}  // namespace coppice::jinja
