#include "text/jinja/print.h"

#include <cmath>

#include "text/jinja/sequences.h"
#include "text/jinja/unicode.h"

namespace coppice::jinja {
namespace {

std::string float_repr(double number) {
  if (std::isnan(number)) return "nan";
  // fmt and Python agree on the digits, and on when to use an exponent.
  std::string digits = fmt::format("{}", number);
  if (digits.find_first_not_of("-0123456789") == std::string::npos) digits += ".0";
  return digits;
}

// Copies `text` between quotes. `escape` gives a character's replacement, or nothing to keep it.
template <class Escape>
void print_quoted(const Text& text, std::string_view quote, Text& out, Escape escape) {
  Budget::spend(text.size() / 4);
  out.append(quote);
  size_t copied = 0;
  for (size_t offset = 0; offset < text.size();) {
    const auto [code, size] = character_at(text.view(), offset);
    if (const std::string escaped = code == kStrayByte ? "" : escape(uint32_t{code}); !escaped.empty()) {
      out.append(text, copied, offset);
      out.append(escaped, text.origin_at(offset));
      copied = offset + size;
    }
    offset += size;
  }
  out.append(text, copied, text.size());
  out.append(quote);
}

void print_string_repr(const Text& text, Text& out) {
  const auto has = [&](char byte) { return text.view().find(byte) != std::string_view::npos; };
  const char quote = has('\'') && !has('"') ? '"' : '\'';
  print_quoted(text, {&quote, 1}, out, [&](uint32_t code) -> std::string {
    if (code == '\\' || code == static_cast<uint32_t>(quote)) return {'\\', static_cast<char>(code)};
    if (code == '\n') return "\\n";
    if (code == '\r') return "\\r";
    if (code == '\t') return "\\t";
    if (is_printable(code)) return "";
    if (code < 0x100) return fmt::format("\\x{:02x}", code);
    return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
  });
}

void print_repr(const Value& value, Text& out) {
  std::string_view separator;
  switch (value.kind()) {
    case Kind::kUndefined:
      return out.append("Undefined");
    case Kind::kNone:
      return out.append("None");
    case Kind::kBool:
      return out.append(value.truthy() ? "True" : "False");
    case Kind::kInt:
      return out.append(std::to_string(value.as_int()));
    case Kind::kFloat:
      return out.append(float_repr(value.as_float()));
    case Kind::kString:
      return print_string_repr(value.text(), out);
    case Kind::kList:
    case Kind::kTuple:
      out.append(value.is(Kind::kList) ? "[" : "(");
      for (const Value& item : value.items()) {
        out.append(std::exchange(separator, ", "));
        print_repr(item, out);
      }
      return out.append(value.is(Kind::kList) ? "]" : value.items().size() == 1 ? ",)" : ")");
    case Kind::kDict:
      out.append("{");
      for (const auto& [key, item] : value.entries()) {
        out.append(std::exchange(separator, ", "));
        print_repr(key, out);
        out.append(": ");
        print_repr(item, out);
      }
      return out.append("}");
    default:
      // Python would write its own type names and addresses, which no prompt means to contain.
      reject("cannot print {}", value.describe());
  }
}

class JsonPrinter {
 public:
  JsonPrinter(const JsonStyle& style, Text& out) : style_(style), out_(out) {}

  void write(const Value& value, int level) {
    switch (value.kind()) {
      case Kind::kNone:
        return out_.append("null");
      case Kind::kBool:
        return out_.append(value.truthy() ? "true" : "false");
      case Kind::kInt:
        return print_repr(value, out_);
      case Kind::kFloat:
        if (std::isfinite(value.as_float())) return print_repr(value, out_);
        return out_.append(std::isnan(value.as_float()) ? "NaN" : value.as_float() > 0 ? "Infinity" : "-Infinity");
      case Kind::kString:
        return write_string(value.text());
      case Kind::kList:
      case Kind::kTuple:
        return write_each("[", value.items(), "]", level, [&](const Value& item) { write(item, level + 1); });
      case Kind::kDict:
        return write_object(value, level);
      default:
        reject("cannot write {} as JSON", value.describe());
    }
  }

 private:
  void write_object(const Value& dict, int level) {
    Items pairs = entry_pairs(dict);
    if (style_.sort_keys) pairs = sorted_by(pairs, iterate(dict).items(), false);
    write_each("{", pairs, "}", level, [&](const Value& pair) {
      const Value& key = pair.items()[0];
      if (key.has_items() || key.is(Kind::kDict)) reject("cannot use {} as a JSON key", key.describe());
      write_string(key.is(Kind::kString) ? key.text() : to_json_text(key, style_));
      out_.append(style_.key_separator);
      write(pair.items()[1], level + 1);
    });
  }

  template <class Write>
  void write_each(std::string_view open, const Items& items, std::string_view close, int level, Write write_item) {
    out_.append(open);
    for (size_t i = 0; i < items.size(); ++i) {
      if (i > 0) out_.append(style_.item_separator);
      start_line(level + 1);
      write_item(items[i]);
    }
    if (!items.empty()) start_line(level);
    out_.append(close);
  }

  void start_line(int level) {
    if (!style_.indent) return;
    out_.append("\n");
    for (int i = 0; i < level; ++i) out_.append(*style_.indent);
  }

  void write_string(const Text& text) {
    print_quoted(text, "\"", out_, [&](uint32_t code) -> std::string {
      if (code == '"' || code == '\\') return {'\\', static_cast<char>(code)};
      if (code >= ' ' && (code < 0x7F || !style_.ensure_ascii)) return "";
      if (const size_t index = std::u32string_view(U"\b\f\n\r\t").find(code); index != std::string_view::npos) {
        return {'\\', "bfnrt"[index]};
      }
      if (code < 0x10000) return fmt::format("\\u{:04x}", code);
      return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
    });
  }

  const JsonStyle& style_;
  Text& out_;
};

}  // namespace

void print(const Value& value, Text& out) {
  if (value.is(Kind::kString)) {
    out.append(value.text());
  } else if (!value.is(Kind::kUndefined)) {
    print_repr(value, out);
  }
}

Text to_text(const Value& value) {
  Text text;
  print(value, text);
  return text;
}

Text to_repr(const Value& value) {
  Text text;
  print_repr(value, text);
  return text;
}

Text to_json_text(const Value& value, const JsonStyle& style) {
  Text text;
  JsonPrinter(style, text).write(value, 0);
  return text;
}

}  // namespace coppice::jinja
