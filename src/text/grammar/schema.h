#pragma once

#include "text/json_field.h"

namespace coppice {

constexpr size_t kMaxSchemaBytes = 128 << 10;
constexpr int kMaxSchemaDepth = 48;

// Refuses, by its path, a schema past those limits.
void check_schema_size(const JsonField& schema);
// Also refuses a keyword that a grammar could not enforce: kUnsupported.
void check_schema(const JsonField& schema);

// A grammar allows only the members and items that its schema describes. This lets an object or array that has no
// description hold anything, and describes the members that are merely required.
Json spell_out_schema(Json schema);

}  // namespace coppice
