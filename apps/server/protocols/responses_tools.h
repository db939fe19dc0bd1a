#pragma once

#include <map>

#include "server/protocols/offered_tools.h"

namespace coppice::server {

// A tool of the Responses API as its client declared it.
struct DeclaredTool {
  std::string name;
  std::string group;        // Its namespace, if it has one.
  bool takes_text = false;  // A custom tool. Its text is the function's one argument, "input".
};

// The tools of a Responses request. The model knows each as a plain function, with a name of its own.
class ResponsesTools {
 public:
  void declare(const JsonField& tool, const Log& log) { declare(tool, "", "", log); }
  // Applies the `tools` of a configuration_update item.
  void update(const JsonField& change, const Log& log);
  Json take_functions() { return offered_.take(); }

  // Of a call, a choice or a reference.
  std::string model_name(const JsonField& item) const;
  DeclaredTool find(std::string_view model_name) const;

 private:
  void declare(const JsonField& tool, const std::string& group, std::string preface, const Log& log);
  void set_offered(const JsonField& reference, bool is_offered);

  OfferedTools offered_;
  std::map<std::string, DeclaredTool, std::less<>> by_model_name_;
  std::map<std::pair<std::string, std::string>, std::string> model_names_;  // By group and name.
};

}  // namespace coppice::server
