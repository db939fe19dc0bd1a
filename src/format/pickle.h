#pragma once

#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace coppice {

// A Python pickle as inert data. Objects refer to each other by index, and may do so in cycles.
struct Pickle {
  struct Object {
    Json scalar;                  // A global is the string "module name".
    std::vector<size_t> items{};  // Of a tuple or a list; of a dictionary, each key and then its value.
    // If it stands for a call: what would have been called, and the tuple of arguments.
    size_t callee = 0;
    size_t arguments = 0;
  };

  std::vector<Object> objects;  // The first is None.
  size_t root = 0;

  // The value for a key; None if there is none.
  const Object& find(const Object& dictionary, std::string_view key) const;
  // None past the end.
  const Object& item(const Object& tuple, size_t index) const {
    return objects[index < tuple.items.size() ? tuple.items[index] : 0];
  }
};

// Takes the binary protocols, 2 to 5, as far as checkpoints use them. A persistent id stands for itself.
Pickle parse_pickle(std::string_view bytes, std::string_view origin);

}  // namespace coppice
