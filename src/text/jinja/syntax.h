#pragma once

#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace coppice::jinja {

struct Expression {
  enum class Type {
    kConstant,     // value
    kVariable,     // value is the name
    kCaptured,     // The text of a block, as the first input to its filters.
    kList,         // [operands...]
    kTuple,        // (operands...)
    kDict,         // {operands[0]: operands[1], ...}
    kAttribute,    // operands[0].value
    kItem,         // operands[0][operands[1]]
    kSlice,        // operands[0][operands[1]:operands[2]:operands[3]]
    kCall,         // operands[0](operands[1...])
    kFilter,       // operands[0] | value(operands[1...])
    kPredicate,    // operands[0] is value(operands[1...])
    kNamed,        // value=operands[0], in a list of arguments or parameters
    kSpreadList,   // *operands[0], in a list of arguments
    kSpreadDict,   // **operands[0], in a list of arguments
    kNot,          // not operands[0]
    kNegate,       // -operands[0]
    kBinary,       // operands[0] operators[0] operands[1]
    kComparison,   // operands[0] operators[0] operands[1] operators[1] ...
    kAnd,          // operands[0] and operands[1]
    kOr,           // operands[0] or operands[1]
    kConditional,  // operands[0] if operands[1] else operands[2]
  };

  Type type;
  int line;
  int height = 1;
  Value value = {};
  std::vector<Expression> operands = {};
  std::vector<Operator> operators = {};
};

using Block = std::vector<Statement>;

struct Statement {
  enum class Type {
    kOutput,  // {{ expressions[0] }}, and plain text
    kIf,      // blocks[i] for the first true expressions[i]; one more block is the else
    kFor,     // for expressions[0] in expressions[1] [if expressions[2]]: blocks[0] [else blocks[1]]
    kSet,     // set expressions[0] = expressions[1], which may capture blocks[0]
    kFilter,  // Outputs expressions[0], which captures blocks[0].
    kWith,    // blocks[0] in a scope where expressions[2i] = expressions[2i + 1]
    kMacro,   // macro name(expressions...): blocks[0]; each parameter is a kNamed with its default
    kCall,    // Outputs the call expressions[0], passing the macro blocks[0][0] as `caller`.
    kBreak,
    kContinue,
  };

  Type type;
  int line;
  Value name = {};
  std::vector<Expression> expressions = {};
  std::vector<Block> blocks = {};
};

}  // namespace coppice::jinja
