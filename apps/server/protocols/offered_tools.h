#pragma once

#include <unordered_map>

#include "server/protocols/protocol.h"

namespace coppice::server {

// The functions that a request declares. Its conversation may declare more, and offer or withdraw any, as it goes.
class OfferedTools {
 public:
  // `function` is as in Chat Completions, and replaces any of its name. Too many are an error at `place`.
  void declare(Json function, bool is_offered, const JsonField& place);
  // Does nothing for a name that is not declared.
  void set_offered(const std::string& name, bool is_offered);
  void set_all_offered(bool is_offered);
  // Those now on offer, in the order of their declaration.
  Json take();

 private:
  struct Entry {
    Json function;
    bool is_offered;
  };

  std::vector<Entry> entries_;
  std::unordered_map<std::string, size_t> places_;
};

// False if only code that runs on its maker's service may call it.
bool is_called_directly(const JsonField& tool);
void log_skipped_tool(const Log& log, std::string_view type);

}  // namespace coppice::server
