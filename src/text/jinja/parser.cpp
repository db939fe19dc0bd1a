#include "text/jinja/parser.h"

#include "text/jinja/expression_parser.h"

namespace coppice::jinja {
namespace {

class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : tokens_(tokenize(source)), expressions_(tokens_) {}

  Block run() {
    Block block = statements();
    if (tokens_.at(TokenKind::kTagBegin)) tokens_.stop(fmt::format("unexpected '{:.40}'", tokens_.peek(1).text));
    return block;
  }

 private:
  using Type = Statement::Type;

  // Reads up to the end of the template, or a tag that ends or divides a block.
  Block statements() {
    const TokenStream::Nesting nesting(tokens_);
    Block block;
    while (!tokens_.at(TokenKind::kEnd) && !at_block_end()) {
      const Token& token = tokens_.next();
      Statement& statement = block.emplace_back(Statement{.type = Type::kOutput, .line = token.line});
      if (token.kind == TokenKind::kText) {
        statement.expressions.push_back(constant(Value::string(token.text)));
      } else if (token.kind == TokenKind::kOutputBegin) {
        statement.expressions.push_back(expressions_.tuple());
        tokens_.expect(TokenKind::kOutputEnd, "'}}'");
      } else {
        read_tag(statement);
        tokens_.expect(TokenKind::kTagEnd, "'%}'");
      }
    }
    return block;
  }

  bool at_block_end() const {
    return tokens_.at(TokenKind::kTagBegin) &&
           (tokens_.at("else", 1) || tokens_.at("elif", 1) || tokens_.peek(1).text.starts_with("end"));
  }

  // Reads from the end of an opening tag to the name in the tag that ends its block.
  void read_block(Statement& statement, std::string_view end_tag) {
    tokens_.accept(":");
    tokens_.expect(TokenKind::kTagEnd, "'%}'");
    statement.blocks.push_back(statements());
    if (tokens_.at(TokenKind::kEnd)) fail_syntax(statement.line, fmt::format("this block has no '{}'", end_tag));
    tokens_.next();
  }

  void read_last_block(Statement& statement, std::string_view end_tag) {
    read_block(statement, end_tag);
    tokens_.expect(end_tag);
  }

  // For a body that runs as a function, which `break` and `continue` cannot leave.
  void read_function_body(Statement& statement, std::string_view end_tag) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    read_last_block(statement, end_tag);
    in_loop_ = was_in_loop;
  }

  void read_tag(Statement& statement) {
    const std::string& tag = tokens_.expect(TokenKind::kName, "a tag's name").text;
    if (tag == "if") return read_if(statement);
    if (tag == "for") return read_for(statement);
    if (tag == "set") return read_set(statement);
    if (tag == "with") return read_with(statement);
    if (tag == "macro") return read_macro(statement);
    if (tag == "call") return read_call(statement);
    if (tag == "filter") {
      statement.type = Type::kFilter;
      statement.expressions.push_back(more_filters(expressions_.filter(captured())));
      return read_last_block(statement, "endfilter");
    }
    if (tag == "generation") {  // Marks the assistant's text for training, and changes nothing.
      statement.type = Type::kWith;
      return read_function_body(statement, "endgeneration");
    }
    if (tag != "break" && tag != "continue") {
      fail(ErrorKind::kUnsupported, "chat template, line {}: the tag '{:.40}' is not supported", statement.line, tag);
    }
    if (!in_loop_) tokens_.stop(fmt::format("'{}' is outside a loop", tag));
    statement.type = tag == "break" ? Type::kBreak : Type::kContinue;
  }

  void read_if(Statement& statement) {
    statement.type = Type::kIf;
    do {
      statement.expressions.push_back(expressions_.tuple());
      read_block(statement, "endif");
    } while (tokens_.accept("elif"));
    if (tokens_.accept("else")) read_block(statement, "endif");
    tokens_.expect("endif");
  }

  void read_for(Statement& statement) {
    statement.type = Type::kFor;
    statement.expressions.push_back(expressions_.target());
    tokens_.expect("in");
    statement.expressions.push_back(expressions_.tuple(/*allow_conditional=*/false));
    if (tokens_.accept("if")) statement.expressions.push_back(expressions_.expression());
    const bool was_in_loop = std::exchange(in_loop_, true);
    read_block(statement, "endfor");
    in_loop_ = was_in_loop;
    if (tokens_.accept("else")) read_block(statement, "endfor");
    tokens_.expect("endfor");
  }

  void read_set(Statement& statement) {
    statement.type = Type::kSet;
    statement.expressions.push_back(expressions_.target());
    if (tokens_.accept("=")) return statement.expressions.push_back(expressions_.tuple());
    statement.expressions.push_back(more_filters(captured()));
    read_last_block(statement, "endset");
  }

  void read_with(Statement& statement) {
    statement.type = Type::kWith;
    while (!tokens_.at(TokenKind::kTagEnd)) {
      if (!statement.expressions.empty()) tokens_.expect(",");
      statement.expressions.push_back(expressions_.target());
      tokens_.expect("=");
      statement.expressions.push_back(expressions_.expression());
    }
    read_last_block(statement, "endwith");
  }

  void read_macro(Statement& statement) {
    statement.type = Type::kMacro;
    statement.name = expressions_.name();
    read_parameters(statement);
    read_function_body(statement, "endmacro");
  }

  void read_parameters(Statement& macro) {
    tokens_.expect("(");
    while (!tokens_.at(")")) {
      Expression parameter{.type = Expression::Type::kNamed, .line = tokens_.line(), .value = expressions_.name()};
      parameter.operands.push_back(tokens_.accept("=") ? expressions_.expression()
                                                       : constant(Value::undefined(parameter.value)));
      macro.expressions.push_back(std::move(parameter));
      if (!tokens_.accept(",")) break;
    }
    tokens_.expect(")");
  }

  void read_call(Statement& statement) {
    statement.type = Type::kCall;
    Statement& caller = statement.blocks.emplace_back().emplace_back(
        Statement{.type = Type::kMacro, .line = statement.line, .name = Value::string("caller")});
    if (tokens_.at("(")) read_parameters(caller);
    statement.expressions.push_back(expressions_.expression());
    if (statement.expressions.back().type != Expression::Type::kCall) tokens_.stop("'call' needs a macro call");
    read_function_body(caller, "endcall");
  }

  Expression more_filters(Expression input) {
    while (tokens_.accept("|")) input = expressions_.filter(std::move(input));
    return input;
  }

  Expression captured() const { return {.type = Expression::Type::kCaptured, .line = tokens_.line()}; }

  Expression constant(Value value) const {
    return {.type = Expression::Type::kConstant, .line = tokens_.line(), .value = std::move(value)};
  }

  TokenStream tokens_;
  ExpressionParser expressions_;
  bool in_loop_ = false;
};

}  // namespace

Block parse_template(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    fail(ErrorKind::kCorrupt, "the chat template has {} bytes; the limit is {}", source.size(), kMaxSourceBytes);
  }
  return StatementParser(source).run();
}

}  // namespace coppice::jinja
