#include "text/tools/call_block.h"

#include <utility>

#include "text/tools/literal_reader.h"
#include "text/tools/xml_values.h"

namespace coppice {
namespace {

constexpr size_t kLongestToolName = 256;

class BlockReader {
 public:
  BlockReader(const ToolSyntax& syntax, const ToolSet& tools, std::string_view text, bool is_whole)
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
    if (!block_.calls.empty()) block_.calls.back().complete = block_.arguments_closed;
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
    const std::optional<size_t> tool = tools_.find(name);
    if (!tool && (!is_name || syntax_.openers.empty())) throw LiteralReader::Malformed();
    const bool has_bare_keys =
        syntax_.form == Form::kXml || syntax_.form == Form::kBareKeys || syntax_.form == Form::kPython;
    tool_ = tool && has_bare_keys ? &tools_.schema(*tool) : nullptr;
    in_.expect_keys(tool_ != nullptr ? tool_->odd_keys : std::span<const std::string_view>());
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
      std::string name = in_.word("[", kLongestToolName);
      if (in_.next_is("[CALL_ID]")) in_.word("[", kLongestToolName);  // The call gets an id of ours, which is unique.
      in_.expect("[ARGS]");
      json_arguments(open_call(std::move(name)));
    } else if (syntax_.form == Form::kHarmony) {
      std::string name = in_.word("\n", kLongestToolName);
      if (!tools_.find(name)) name = name.substr(0, name.rfind(' '));  // Its content type follows.
      if (!tools_.find(name)) throw LiteralReader::Malformed();
      json_arguments(open_call(std::move(name)));
    } else {
      json_call();
    }
    block_.arguments_closed = true;
  }

  void named_call(std::string_view opener, std::string_view assign, std::string_view closer) {
    std::string& arguments = open_call(in_.word(opener, kLongestToolName));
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
        arguments = &open_call(in_.key("}"));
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

  // From the first value that has two readings, the members are held back until the rest can decide.
  void xml_call() {
    in_.expect("<function=");
    std::string& out = open_call(in_.word(">", kLongestToolName));
    in_.expect(">");
    out += '{';
    UndecidedMembers undecided;
    for (bool first = true; in_.next_is("<parameter="); first = false) {
      const std::string key = in_.tag_name(">");
      in_.expect(">");
      in_.take("\n");
      std::string held;
      std::string& start = undecided.empty() ? out : held;
      start += first ? "\"" : ",\"";
      LiteralReader::append_escaped(start, key);
      start += "\":";
      std::vector<std::string> readings = xml_value(key, start);
      if (undecided.empty() && readings.size() == 1) {
        out += readings.front();
      } else {
        undecided.emplace_back(std::move(held), std::move(readings));
      }
    }
    in_.expect("</function>");
    if (!undecided.empty()) out += decide_members(*tool_, out, undecided);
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

  // Returns the readings of what it has not yet appended.
  std::vector<std::string> xml_value(const std::string& key, std::string& out) {
    std::string held;
    bool is_string = false;
    while (!take_xml_value_end()) {
      held += in_.peek();
      in_.go_to(in_.position() + 1);
      if (!is_string && !starts_bare_string(tool_, key, held)) continue;
      if (!std::exchange(is_string, true)) out += '"';
      LiteralReader::append_escaped(out, std::exchange(held, {}));
    }
    return is_string ? std::vector<std::string>{"\""} : readings_of_bare_value(tool_, key, held);
  }

  const ToolSyntax& syntax_;
  const ToolSet& tools_;
  std::string_view text_;
  bool is_whole_;
  LiteralReader in_;
  const ToolSchema* tool_ = nullptr;  // Of the call being read, where its syntax needs one.
  CallBlock block_;
};

}  // namespace

CallBlock read_call_block(const ToolSyntax& syntax, const ToolSet& tools, std::string_view text, bool is_whole) {
  return BlockReader(syntax, tools, text, is_whole).read();
}

}  // namespace coppice
