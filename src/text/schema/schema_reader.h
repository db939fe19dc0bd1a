#pragma once

#include "text/schema/schema.h"

namespace coppice {

// What to do with a keyword that is malformed, or that refers to something outside the schema.
enum class BadKeywords { kRefuse, kIgnore };

// Reads JSON Schema 2020-12, and the spellings of earlier drafts and of OpenAPI. The result points into `json` and
// `pool`. A refusal names the keyword by its JSON pointer. It is kInvalidArgument, or kUnsupported with just the
// feature.
const Schema* read_schema(const Json& json, BadKeywords bad_keywords, SchemaPool& pool);

}  // namespace coppice
