#pragma once

#include "text/grammar/member_progress.h"
#include "text/grammar/number_grammar.h"
#include "text/grammar/string_grammar.h"

namespace coppice::grammar {

// How values are written.
struct ValueStyle {
  std::vector<Quoting> strings = {Quoting::kJson};
  std::vector<Quoting> keys = {Quoting::kJson};
  bool any_space = false;  // Else there is one space after each comma and colon, and a literal has one spelling.
  MemberRules members = MemberRules::kInOrder;
  bool python = false;  // True, False, None and trailing commas are allowed too.
  bool heeds_formats = true;
};

// Makes the expressions for the values of one schema in one style.
class ValueGrammar {
 public:
  // How the members of an object are set out.
  enum class Frame : uint32_t {
    kBraces,    // {"a": 1}
    kKeywords,  // (a=1)
    kXml,       // <parameter=a>1</parameter></function>
  };

  ValueGrammar(Automaton& automaton, Speller& speller, NumberGrammar& numbers, const Shapes& shapes, ValueStyle style);
  ValueGrammar(const ValueGrammar&) = delete;
  ValueGrammar& operator=(const ValueGrammar&) = delete;

  Expr value(ShapeId id) { return automaton_.call(value_rule_, {id}); }
  // Only the objects of a shape.
  Expr objects(ShapeId id, Frame frame);

 private:
  // A place inside an object.
  struct Place {
    ShapeId id;
    uint32_t alternative;
    Frame frame;
    MemberProgress progress;
  };

  Expr space();
  Expr comma();
  Expr closing(std::string_view bracket, bool after_items);
  Expr strings(ShapeId id, const std::vector<Quoting>& quotings);
  Expr all_but_strings(ShapeId id);
  Expr point_zero(bool is_integer);
  Expr literal(const Json& value);
  Expr array(const ArrayShape& shape);

  Place place_at(std::span<const uint32_t> arguments) const;
  Expr members_from(const Place& place);
  Expr value_and_rest(ShapeId id, const Place& after);
  Expr end_of_object(Frame frame, bool after_members);
  Expr xml_value(ShapeId id, bool can_close, bool has_more);

  Automaton& automaton_;
  NumberGrammar& numbers_;
  const Shapes& shapes_;
  ValueStyle style_;
  StringGrammar strings_;
  uint32_t value_rule_;
  uint32_t members_rule_;
  uint32_t rest_rule_;
};

}  // namespace coppice::grammar
