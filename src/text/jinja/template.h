#pragma once

#include <ctime>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/jinja/limits.h"
#include "text/prompt_text.h"

namespace coppice::jinja {

struct Statement;

// What a template is rendered with.
struct Context {
  std::map<std::string, std::string> markup;  // Strings that count as the template's own, such as bos_token.
  std::map<std::string, const Json*> data;    // Everything else. These hide `markup` of the same name.
  std::time_t now = std::time(nullptr);       // For strftime_now.
  Limits limits;
};

// A parsed Jinja template, with the settings that transformers uses. Copies are cheap, and threads may share one.
class Template {
 public:
  // Throws kCorrupt for bad syntax and kUnsupported for a tag we lack, naming the line.
  explicit Template(std::string_view source);

  // The result's literal ranges are the bytes that came from strings in `context.data`, keys included. The exception is
  // a standard role in data["messages"], since templates spell markers with it: '<|' + message.role + '|>'.
  // Throws, naming the line: kInvalidArgument if the template raises or misuses a value, kUnsupported for a filter or
  // test we lack, and kOutOfMemory for any limit passed.
  PromptText render(const Context& context) const;

 private:
  std::shared_ptr<const std::vector<Statement>> program_;
};

}  // namespace coppice::jinja
