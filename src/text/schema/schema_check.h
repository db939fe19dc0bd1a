#pragma once

#include "text/json_field.h"

namespace coppice {

constexpr size_t kMaxSchemaBytes = 128 << 10;
constexpr int kMaxSchemaDepth = 48;

// Refuses, by its path, a schema that is too long or too deep.
void check_schema_size(const JsonField& schema);
// Also refuses one that is malformed, refers to another document, or has no valid value.
void check_schema(const JsonField& schema);

// Throws kInvalidArgument, starting with `subject`, unless `text` is JSON that is valid under the schema.
void check_value(std::string_view subject, std::string_view text, const Json& schema);

}  // namespace coppice
