#pragma once

#include "text/json_field.h"

namespace coppice {

constexpr size_t kMaxSchemaBytes = 128 << 10;
constexpr int kMaxSchemaDepth = 48;

// The time to compile a grammar grows faster than these do.
constexpr int kMaxEnforcedObjects = 1000;
constexpr int kMaxEnforcedReferences = 200;

bool is_small_enough_to_enforce(const Json& schema);
// Refuses, by its path, a schema that is too long or too deep.
void check_schema_size(const JsonField& schema);
// Also refuses one that is too large to enforce, or has a keyword that a grammar could not enforce.
void check_schema(const JsonField& schema);

// A grammar allows only the members and items that its schema describes. This lets an object or array that has no
// description hold anything, and describes the members that are merely required.
Json spell_out_schema(Json schema);

}  // namespace coppice
