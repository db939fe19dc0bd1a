#include "text/schema/schema_check.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/schema/shapes.h"
#include "text/schema/validator.h"

namespace coppice {

void check_schema_size(const JsonField& schema) {
  if (nested_deeper_than(schema.json(), kMaxSchemaDepth)) {
    schema.invalid(fmt::format("a schema may be nested at most {} levels deep", kMaxSchemaDepth));
  }
  if (json_text(schema.json()).size() > kMaxSchemaBytes) {
    schema.invalid(fmt::format("a schema may have at most {} bytes", kMaxSchemaBytes));
  }
}

void check_schema(const JsonField& schema) {
  check_schema_size(schema);
  bool is_empty = false;
  try {
    is_empty = Shapes(schema.json(), BadKeywords::kRefuse)[Shapes::kRoot].is_empty();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kUnsupported) schema.unsupported(error.what());
    schema.invalid(error.what());
  }
  if (is_empty) schema.invalid("no value is valid under this schema, or none of a finite size");
}

void check_value(std::string_view subject, std::string_view text, const Json& schema) {
  std::optional<std::string> fault;
  try {
    SchemaPool pool;
    fault = Validator().find_fault(*read_schema(schema, BadKeywords::kRefuse, pool), parse_json(text, "it"));
  } catch (const Error& error) {
    fault = error.what();
  }
  if (fault) fail(ErrorKind::kInvalidArgument, "{} does not follow its schema: {}", subject, *fault);
}

}  // namespace coppice
