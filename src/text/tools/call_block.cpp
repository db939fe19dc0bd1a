#include "text/tools/call_block.h"

#include <nlohmann/json.hpp>
#include <set>

#include "text/tools/literal_reader.h"

namespace coppice {
namespace {

const Json& member_of(const Json& object, const std::string& key) {
  static const Json kMissing;
  return object.contains(key) ? object[key] : kMissing;
}

// What a schema lets a value be.
struct ValueKinds {
  void add(const Json& schema, const Json& root, int depth = 0) {
    if (depth > 8 || !schema.is_object()) return;
    for (const Json& type : member_of(schema, "type")) {
      if (type.is_string()) types.insert(type == "integer" ? "number" : type.get<std::string>());
    }
    for (const Json& choice : member_of(schema, "enum")) add_choice(choice);
    if (schema.contains("const")) add_choice(schema["const"]);
    if (member_of(schema, "nullable") == true) types.insert("null");
    for (const char* key : {"anyOf", "oneOf", "allOf"}) {
      for (const Json& option : member_of(schema, key)) add(option, root, depth + 1);
    }
    if (const Json& reference = member_of(schema, "$ref"); reference.is_string()) {
      const auto& path = reference.get_ref<const std::string&>();
      for (const char* key : {"$defs", "definitions"}) {
        add(member_of(member_of(root, key), path.substr(path.rfind('/') + 1)), root, depth + 1);
      }
    }
  }

  void add_choice(const Json& choice) {
    types.insert(choice.type_name());
    if (choice.is_string()) words.insert(choice.get<std::string>());
  }

  bool allow(const Json& value) const {
    return !value.is_string() && (types.empty() || types.contains(value.type_name()));
  }

  // Whether a value that starts like this is a string, whatever follows.
  bool settle(std::string_view start) const {
    const size_t first = start.find_first_not_of(" \t\r\n");
    if (!types.contains("string") || !words.empty()) return false;
    if (types.size() == 1) return true;
    if (types.contains("object") || types.contains("array") || types.contains("number")) return false;
    return first != std::string_view::npos && start.find_last_not_of(" \t\r\n") >= first + sizeof "False" - 1;
  }

  std::set<std::string> types;  // Empty if it does not say.
  std::set<std::string> words;
};

class BlockReader {
 public:
  BlockReader(const ToolSyntax& syntax, const Json& tools, std::string_view text, bool is_whole)
      : syntax_(syntax), tools_(tools), text_(text), is_whole_(is_whole), in_(text, is_whole) {}

  CallBlock read() {
    try {
      calls();
      const size_t end = in_.position();
      if (!syntax_.closer.empty() && !in_.next_is(syntax_.closer)) {
        in_.go_to(syntax_.closer.starts_with(in_.rest()) ? text_.size() : end);
      }
      end_at(in_.position());
    } catch (const LiteralReader::OutOfText&) {
      block_.state = CallBlock::State::kUnfinished;
    } catch (const LiteralReader::Malformed&) {
      recover();
    }
    return std::move(block_);
  }

 private:
  using Form = ToolSyntax::Form;

  void end_at(size_t size) {
    block_.state = block_.calls.empty() ? CallBlock::State::kNotACall : CallBlock::State::kEnded;
    block_.size = size;
  }

  // The client is shown what the model wrote, as arguments that do not parse, and can tell the model so.
  void recover() {
    if (block_.calls.empty()) return end_at(0);
    const size_t end = syntax_.closer.empty() ? std::string_view::npos : in_.rest().find(syntax_.closer);
    if (end == std::string_view::npos && !is_whole_) return;
    if (!block_.arguments_closed) block_.calls.back().arguments += in_.rest().substr(0, end);
    end_at(end == std::string_view::npos ? text_.size() : in_.position() + end + syntax_.closer.size());
  }

  std::string& open_call(std::string name) {
    const bool is_name = !name.empty() && name.find_first_of(" \t\r\n<\"") == std::string::npos;
    if (find_tool(tools_, name) == nullptr && (!is_name || syntax_.openers.empty())) throw LiteralReader::Malformed();
    block_.arguments_closed = false;
    return block_.calls.emplace_back(ToolCall{"", std::move(name), ""}).arguments;
  }

  void calls() {
    if (syntax_.form != Form::kPython && syntax_.form != Form::kJsonList) return call();
    if (!in_.next_is("[")) return call();
    while (!in_.next_is("]")) {
      call();
      if (!in_.next_is(",")) return in_.expect("]");
    }
  }

  void call() {
    if (syntax_.form == Form::kXml) {
      xml_call();
    } else if (syntax_.form == Form::kPython) {
      named_call("(", "=", ")");
    } else if (syntax_.form == Form::kBareKeys) {
      in_.expect("call:");
      named_call("{", ":", "}");
    } else if (syntax_.form == Form::kNamedJson) {
      std::string name = in_.word("[");
      in_.expect("[ARGS]");
      json_arguments(open_call(std::move(name)));
    } else {
      json_call();
    }
    block_.arguments_closed = true;
  }

  void named_call(std::string_view opener, std::string_view assign, std::string_view closer) {
    std::string& arguments = open_call(in_.word(opener));
    in_.expect(opener);
    in_.members(arguments, assign, closer);
  }

  // Some models put the object in a string.
  void json_arguments(std::string& out) {
    in_.skip_space();
    in_.peek() == '"' ? void(out += in_.key(":")) : in_.value(out);
  }

  void json_call() {
    in_.expect("{");
    std::string early;  // Arguments that come before the name.
    std::string* arguments = &early;
    do {
      const std::string key = in_.key(":");
      in_.expect(":");
      if (key == "name" && arguments == &early) {
        arguments = &open_call(in_.key(":"));
        *arguments = early;
      } else if ((key == "arguments" || key == "parameters") && arguments->empty()) {
        json_arguments(*arguments);
      } else {
        std::string ignored;
        in_.value(ignored);
      }
      if (arguments != &early) block_.arguments_closed = !arguments->empty();
    } while (in_.next_is(","));
    in_.expect("}");
    if (arguments == &early) throw LiteralReader::Malformed();
    if (arguments->empty()) *arguments = "{}";
  }

  void xml_call() {
    in_.expect("<function=");
    std::string& out = open_call(in_.word(">"));
    in_.expect(">");
    const Json* tool = find_tool(tools_, block_.calls.back().name);
    const Json& parameters = tool != nullptr ? member_of(*tool, "parameters") : member_of({}, "");
    out += '{';
    for (bool first = true; in_.next_is("<parameter="); first = false) {
      const std::string key = in_.word(">");
      in_.expect(">");
      in_.take("\n");
      out += first ? "\"" : ",\"";
      LiteralReader::append_escaped(out, key);
      out += "\":";
      ValueKinds kinds;
      kinds.add(member_of(member_of(parameters, "properties"), key), parameters);
      xml_value(kinds, out);
    }
    in_.expect("</function>");
    out += '}';
  }

  // A closing tag is data unless what follows it is markup too.
  bool take_xml_value_end() {
    const size_t start = in_.position();
    if (in_.take("\n</parameter>") || in_.take("</parameter>")) {
      in_.skip_space();
      if (in_.sees("<parameter=") || in_.sees("</function>")) return true;
    }
    in_.go_to(start);
    return false;
  }

  void xml_value(const ValueKinds& kinds, std::string& out) {
    std::string held;
    bool is_string = false;
    while (!take_xml_value_end()) {
      held += in_.peek();
      in_.go_to(in_.position() + 1);
      if (!is_string && !kinds.settle(held)) continue;
      if (!std::exchange(is_string, true)) out += '"';
      LiteralReader::append_escaped(out, std::exchange(held, {}));
    }
    out += is_string ? "\"" : typed_value(kinds, held);
  }

  static std::string typed_value(const ValueKinds& kinds, const std::string& text) {
    std::string json;
    try {
      const std::string ended = text + ",";
      LiteralReader reader(ended, true);
      reader.value(json);
      const Json value = Json::parse(json, nullptr, false);
      if (reader.next_is(",") && reader.rest().empty() && !value.is_discarded()) {
        if (kinds.allow(value)) return json;
        if (value.is_string() && kinds.words.contains(value.get<std::string>())) return json;
      }
    } catch (const LiteralReader::OutOfText&) {  // It is a string, as is
    } catch (const LiteralReader::Malformed&) {  // whatever else is not a literal.
    }
    json = '"';
    LiteralReader::append_escaped(json, text);
    return json + '"';
  }

  const ToolSyntax& syntax_;
  const Json& tools_;
  std::string_view text_;
  bool is_whole_;
  LiteralReader in_;
  CallBlock block_;
};

}  // namespace

const Json* find_tool(const Json& tools, std::string_view name) {
  for (const Json& tool : tools) {
    if (tool["function"]["name"].get_ref<const std::string&>() == name) return &tool["function"];
  }
  return nullptr;
}

CallBlock read_call_block(const ToolSyntax& syntax, const Json& tools, std::string_view text, bool is_whole) {
  return BlockReader(syntax, tools, text, is_whole).read();
}

}  // namespace coppice
