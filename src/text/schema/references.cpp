#include "text/schema/references.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

namespace coppice {
namespace {

constexpr size_t kLongestSchemaUri = 1024;
// Keywords whose values are data, and those whose keys are names and not keywords.
constexpr std::array kDataKeywords = {"const", "enum", "default", "examples", "example"};
constexpr std::array kNamingKeywords = {"properties",  "patternProperties", "$defs",
                                        "definitions", "dependentSchemas",  "dependencies"};

// As RFC 3986 has it, for a base with no fragment.
std::string resolve_uri(const std::string& base, std::string_view reference) {
  if (reference.empty() || reference.starts_with('#')) return base + std::string(reference);
  if (reference.find(':') < reference.find_first_of("/#")) return std::string(reference);
  const size_t scheme = base.find("://");
  const size_t path = scheme == std::string::npos ? 0 : std::min(base.find('/', scheme + 3), base.size());
  if (reference.starts_with('/')) return base.substr(0, path) + std::string(reference);
  std::string folder = base.substr(0, std::max(path, base.rfind('/') + 1));
  if (path > 0 && folder.size() == path) folder += '/';
  while (reference.starts_with("./") || reference.starts_with("../")) {
    if (reference[1] == '.' && folder.size() > path + 1) folder.resize(folder.rfind('/', folder.size() - 2) + 1);
    reference.remove_prefix(reference.find('/') + 1);
  }
  return folder + std::string(reference);
}

std::string without_percent_escapes(std::string_view text) {
  std::string out;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view hex = text.substr(at + 1, 2);
    uint8_t byte = 0;
    const bool is_escape = text[at] == '%' && std::from_chars(hex.begin(), hex.end(), byte, 16).ptr - hex.begin() == 2;
    out += is_escape ? static_cast<char>(byte) : text[at];
    at += is_escape ? 2 : 0;
  }
  return out;
}

const std::string* uri_keyword(const Json& schema, const char* keyword) {
  const auto found = schema.find(keyword);
  const auto* text = found == schema.end() ? nullptr : found->get_ptr<const std::string*>();
  return text != nullptr && text->size() <= kLongestSchemaUri ? text : nullptr;
}

}  // namespace

SchemaReferences::SchemaReferences(const Json& root) {
  named_[""] = &root;
  index(root, "");
}

void SchemaReferences::index(const Json& schema, const std::string& base) {
  if (!schema.is_structured()) return;
  if (schema.is_array()) {
    for (const Json& part : schema) index(part, base);
    return;
  }
  std::string own_base = base;
  if (const std::string* id = uri_keyword(schema, "$id")) {
    const std::string uri = resolve_uri(base, *id);
    own_base = uri.substr(0, std::min(uri.find('#'), kLongestSchemaUri));
    named_.emplace(id->starts_with('#') ? uri : own_base, &schema);
  }
  for (const char* keyword : {"$anchor", "$dynamicAnchor"}) {
    if (const std::string* anchor = uri_keyword(schema, keyword)) named_.emplace(own_base + "#" + *anchor, &schema);
  }
  if (const std::string* reference = uri_keyword(schema, "$ref")) {
    referring_.emplace(&schema, resolve_uri(own_base, *reference));
  }
  for (const auto& [keyword, value] : schema.get_ref<const Json::object_t&>()) {
    if (std::ranges::count(kNamingKeywords, keyword) > 0) {
      for (const Json& part : value) index(part, own_base);
    } else if (std::ranges::count(kDataKeywords, keyword) == 0) {
      index(value, own_base);
    }
  }
}

const Json* SchemaReferences::target_of(const Json& schema) const {
  const auto reference = referring_.find(&schema);
  if (reference == referring_.end()) return nullptr;
  const std::string& uri = reference->second;
  const size_t hash = std::min(uri.find('#'), uri.size());
  const std::string fragment = without_percent_escapes(std::string_view(uri).substr(std::min(hash + 1, uri.size())));
  const bool is_pointer = fragment.empty() || fragment.starts_with('/');
  const auto found = named_.find(is_pointer ? uri.substr(0, hash) : uri);
  if (found == named_.end()) return nullptr;
  try {
    return is_pointer ? &found->second->at(Json::json_pointer(fragment)) : found->second;
  } catch (const Json::exception&) {
    return nullptr;
  }
}

}  // namespace coppice
