#include "text/grammar/value_grammar.h"

#include <nlohmann/json.hpp>

namespace coppice::grammar {
namespace {

using Arguments = std::span<const uint32_t>;

std::vector<uint32_t> place_words(ShapeId id, uint32_t alternative, ValueGrammar::Frame frame,
                                  const MemberProgress& progress) {
  std::vector<uint32_t> words = {id, alternative, static_cast<uint32_t>(frame)};
  words.insert(words.end(), progress.words().begin(), progress.words().end());
  return words;
}

}  // namespace

ValueGrammar::ValueGrammar(Automaton& automaton, Speller& speller, NumberGrammar& numbers, const Shapes& shapes,
                           ValueStyle style)
    : automaton_(automaton),
      numbers_(numbers),
      shapes_(shapes),
      style_(std::move(style)),
      strings_(automaton, speller, style_.heeds_formats),
      value_rule_(automaton.add_rule([this](Arguments id) {
        return automaton_.either({strings(id[0], style_.strings), all_but_strings(id[0])});
      })),
      members_rule_(automaton.add_rule([this](Arguments place) { return members_from(place_at(place)); })),
      rest_rule_(automaton.add_rule(
          [this](Arguments both) { return value_and_rest(both.back(), place_at(both.first(both.size() - 1))); })) {}

Expr ValueGrammar::space() { return style_.any_space ? optional_space(automaton_) : kEmptyText; }

Expr ValueGrammar::comma() {
  return style_.any_space ? automaton_.sequence({space(), automaton_.text(","), space()}) : automaton_.text(", ");
}

Expr ValueGrammar::closing(std::string_view bracket, bool after_items) {
  const Expr before = !after_items ? kEmptyText : style_.python ? automaton_.either({space(), comma()}) : space();
  return automaton_.then(before, automaton_.text(bracket));
}

Expr ValueGrammar::strings(ShapeId id, const std::vector<Quoting>& quotings) {
  std::vector<Expr> options;
  for (const Quoting quoting : quotings) {
    for (const StringShape& shape : shapes_[id].strings) options.push_back(strings_.string(shape, quoting));
    for (const Json* value : shapes_[id].literals) {
      const bool is_triple = quoting == Quoting::kTripleDouble || quoting == Quoting::kTripleSingle;
      if (!value->is_string() || is_triple) continue;
      options.push_back(strings_.literal(value->get_ref<const std::string&>(), quoting));
    }
  }
  return automaton_.either(options);
}

Expr ValueGrammar::all_but_strings(ShapeId id) {
  const ValueShape& shape = shapes_[id];
  std::vector<Expr> options = {objects(id, Frame::kBraces)};
  for (const Json* value : shape.literals) options.push_back(value->is_string() ? kNothing : literal(*value));
  for (const NumberShape& number : shape.numbers)
    options.push_back(automaton_.then(numbers_.number(number), point_zero(number.is_integer)));
  for (const ArrayShape& items : shape.arrays) options.push_back(array(items));
  return automaton_.either(options);
}

// JSON Schema counts 1.0 as an integer.
Expr ValueGrammar::point_zero(bool is_integer) {
  return is_integer && style_.any_space ? automaton_.maybe(automaton_.text(".0")) : kEmptyText;
}

Expr ValueGrammar::literal(const Json& value) {
  const Expr usual = automaton_.text(value.dump());
  if (!value.is_number()) {
    const char* in_python = value.is_null() ? "None" : value == true ? "True" : "False";
    return style_.python ? automaton_.either({usual, automaton_.text(in_python)}) : usual;
  }
  if (!style_.any_space || !value.is_number_float()) return automaton_.then(usual, point_zero(true));
  const NumberRange::Bound exactly = {Decimal::of(value)};
  return automaton_.either({usual, numbers_.number({.range = {exactly, exactly}, .divisors = {}})});
}

Expr ValueGrammar::array(const ArrayShape& shape) {
  const auto [min, max] = shape.count;
  const uint32_t listed = std::min(max, std::max<uint32_t>(shape.prefix.size(), 1));
  const Expr more = automaton_.repeat(automaton_.then(comma(), value(shape.rest)), min - std::min(min, listed),
                                      max == kUnbounded ? max : max - listed);
  Expr rest = automaton_.then(more, closing("]", listed > 0));
  for (uint32_t i = listed; i-- > 0;) {
    const Expr item = automaton_.sequence(
        {i > 0 ? comma() : kEmptyText, value(i < shape.prefix.size() ? shape.prefix[i] : shape.rest), rest});
    rest = i < min ? item : automaton_.either({item, closing("]", i > 0)});
  }
  return automaton_.sequence({automaton_.text("["), space(), rest});
}

Expr ValueGrammar::objects(ShapeId id, Frame frame) {
  std::vector<Expr> options;
  for (uint32_t alternative = 0; const ObjectShape& object : shapes_[id].objects) {
    const MemberProgress start(shapes_, object, style_.members, {});
    automaton_.spend(std::ssize(object.members) / 4);
    if (start.can_close()) options.push_back(end_of_object(frame, false));
    options.push_back(automaton_.call(members_rule_, place_words(id, alternative++, frame, start)));
  }
  const char* opener = frame == Frame::kBraces ? "{" : frame == Frame::kKeywords ? "(" : "";
  return automaton_.sequence({automaton_.text(opener), space(), automaton_.either(options)});
}

Expr ValueGrammar::end_of_object(Frame frame, bool after_members) {
  if (frame != Frame::kXml) return closing(frame == Frame::kBraces ? "}" : ")", after_members);
  return automaton_.then(after_members ? space() : kEmptyText, automaton_.text("</function>"));
}

ValueGrammar::Place ValueGrammar::place_at(Arguments arguments) const {
  const ObjectShape& object = shapes_[arguments[0]].objects[arguments[1]];
  automaton_.spend(std::ssize(object.members));
  return {arguments[0], arguments[1], static_cast<Frame>(arguments[2]),
          MemberProgress(shapes_, object, style_.members, arguments.subspan(3))};
}

Expr ValueGrammar::members_from(const Place& place) {
  const ObjectShape& object = shapes_[place.id].objects[place.alternative];
  const std::vector<Quoting> quotings = place.frame == Frame::kXml ? std::vector{Quoting::kTagName}
                                        : place.frame == Frame::kKeywords
                                            ? std::vector{Quoting::kKeyword, Quoting::kDouble}
                                            : style_.keys;
  const Expr assign = place.frame == Frame::kXml ? automaton_.text(">")
                      : !style_.any_space
                          ? automaton_.text(": ")
                          : automaton_.sequence({automaton_.repeat(automaton_.text(" "), 0, 1),
                                                 automaton_.text(place.frame == Frame::kBraces ? ":" : "="), space()});
  const auto after_key = [&](ShapeId value, const MemberProgress& after) {
    std::vector<uint32_t> words = place_words(place.id, place.alternative, place.frame, after);
    words.push_back(value);
    return automaton_.then(assign, automaton_.call(rest_rule_, words));
  };
  const MemberProgress& progress = place.progress;
  std::vector<Expr> options;
  for (const uint32_t i : progress.next_members()) {
    const ObjectShape::Member& member = progress.listed()[i];
    const Expr rest = after_key(member.value, progress.after_member(i));
    for (const Quoting quoting : quotings) options.push_back(strings_.literal(member.name, quoting, rest));
  }
  const auto patterns = std::span(object.patterns).first(progress.is_loosened() ? 0 : object.patterns.size());
  for (const ObjectShape::Others& others : progress.next_others()) {
    const Expr rest = after_key(others.value, progress.after_other());
    for (const Quoting quoting : quotings) {
      const Expr name =
          strings_.other_name(progress.listed(), patterns, others.matched, shapes_[object.names], quoting);
      options.push_back(automaton_.then(name, rest));
    }
  }
  return automaton_.then(automaton_.text(place.frame == Frame::kXml ? "<parameter=" : ""), automaton_.either(options));
}

Expr ValueGrammar::value_and_rest(ShapeId id, const Place& after) {
  const bool can_close = after.progress.can_close();
  const bool has_more = !after.progress.next_members().empty() || !after.progress.next_others().empty();
  const Expr members =
      automaton_.call(members_rule_, place_words(after.id, after.alternative, after.frame, after.progress));
  const Expr rest = automaton_.either(
      {can_close ? end_of_object(after.frame, true) : kNothing,
       has_more ? automaton_.then(after.frame == Frame::kXml ? space() : comma(), members) : kNothing});
  if (after.frame == Frame::kXml) return automaton_.then(xml_value(id, can_close, has_more), rest);
  if (after.frame == Frame::kBraces) return automaton_.then(value(id), rest);
  const std::vector quotings = {Quoting::kUnescapedSingle, Quoting::kDouble, Quoting::kTripleSingle,
                                Quoting::kTripleDouble};
  return automaton_.then(automaton_.either({strings(id, quotings), all_but_strings(id)}), rest);
}

// A string is bare, with one optional line break at each end, and may hold a closing tag unless markup follows that.
// Where that markup would be wrong, the tag counts as closing sooner, so that the model is steered and not left inside
// the string.
Expr ValueGrammar::xml_value(ShapeId id, bool can_close, bool has_more) {
  const Expr line_break = automaton_.text("\n");
  const Expr tag = automaton_.text("</parameter>");
  const Expr bare = strings(id, {Quoting::kNone});
  const Expr opened =
      automaton_.either({automaton_.then(line_break, bare),
                         automaton_.both({bare, automaton_.except(automaton_.then(line_break, kAnyText))})});
  const Expr framed =
      automaton_.either({automaton_.then(opened, line_break),
                         automaton_.both({opened, automaton_.except(automaton_.then(kAnyText, line_break))})});
  const Expr markup = automaton_.either({automaton_.text("<parameter="), automaton_.text("</function>")});
  const Expr ending =
      automaton_.either({automaton_.sequence({tag, automaton_.repeat(automaton_.one_of(" \t\r\n")), markup}),
                         can_close ? kNothing : automaton_.text("\n</parameter>\n</"),
                         has_more ? kNothing : automaton_.text("\n</parameter>\n<p")});
  const Expr ends_in_tag = can_close ? kNothing : automaton_.then(kAnyText, automaton_.text("\n</parameter>\n"));
  const Expr string = automaton_.both({framed, automaton_.without(ending), automaton_.except(ends_in_tag)});
  return automaton_.then(automaton_.either({string, automaton_.sequence({space(), all_but_strings(id), space()})}),
                         tag);
}

}  // namespace coppice::grammar
