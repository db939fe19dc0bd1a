#pragma once

#include <string>
#include <unordered_map>

#include "base/json.h"

namespace coppice {

// Finds what each `$ref` in a schema means, by JSON pointer, `$id` or `$anchor`. Nothing is ever fetched.
class SchemaReferences {
 public:
  explicit SchemaReferences(const Json& root);

  // `schema` is a part of the root with a `$ref`. Null if the target is not in the document.
  const Json* target_of(const Json& schema) const;

 private:
  void index(const Json& schema, const std::string& base);

  std::unordered_map<std::string, const Json*> named_;      // By URI.
  std::unordered_map<const Json*, std::string> referring_;  // To these URIs.
};

}  // namespace coppice
