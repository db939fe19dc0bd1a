#pragma once

#include <ctime>
#include <list>

#include "text/jinja/arguments.h"

namespace coppice::jinja {

// The functions that every template can call. Owns the namespaces they make, for the length of one render.
class Globals {
 public:
  explicit Globals(std::time_t now) : now_(now) {}

  static bool has(std::string_view name);
  Value call(std::string_view name, const Arguments& arguments);

 private:
  std::time_t now_;
  std::list<Entries, Metered<Entries>> namespaces_;
};

}  // namespace coppice::jinja
