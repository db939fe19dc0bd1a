#include "server/protocols/responses_tools.h"

#include <fmt/core.h>

#include <utility>

namespace coppice::server {
namespace {

// A regular expression is enforced. A Lark grammar can only be shown to the model.
Json custom_tool_parameters(const JsonField& format) {
  Json input = {{"type", "string"}};
  if (format.given() && format["definition"].given()) {
    const std::string& definition = format["definition"].string();
    if (format["syntax"].json() == "regex") {
      input["pattern"] = "^(?:" + definition + ")$";
    } else {
      input["description"] = "Follows this grammar:\n" + definition;
    }
  }
  return {{"type", "object"}, {"properties", {{"input", std::move(input)}}}, {"required", Json::array({"input"})}};
}

}  // namespace

// A namespace's description is the `preface` to that of its first tool.
void ResponsesTools::declare(const JsonField& tool, const std::string& group, std::string preface, const Log& log) {
  constexpr size_t kLongestName = 256;
  const std::string& type = tool["type"].string();
  if (type != "namespace" && type != "function" && type != "custom") return log_skipped_tool(log, type);
  const std::string& name = tool["name"].string();
  if (name.size() > kLongestName) tool["name"].invalid(fmt::format("more than {} bytes", kLongestName));
  std::string description = tool["description"].string_or_empty();
  if (type == "namespace") {
    for (const JsonField& member : tool["tools"].list_or_empty())
      declare(member, name, std::exchange(description, {}), log);
    return;
  }
  if (!is_called_directly(tool)) return;
  const auto [entry, is_new] = model_names_.try_emplace({group, name}, name);
  std::string& model_name = entry->second;
  while (is_new && by_model_name_.contains(model_name)) model_name = fmt::format("{}__{}", group, model_name);
  by_model_name_[model_name] = {name, group, type == "custom"};

  Json function = {{"name", model_name}};
  if (!preface.empty() && !description.empty()) preface += "\n\n";
  if (!preface.empty() || tool["description"].given()) function["description"] = preface + description;
  if (type == "custom") function["parameters"] = custom_tool_parameters(tool["format"]);
  for (const char* key : {"parameters", "strict"}) {
    if (type == "function" && tool[key].given()) function[key] = tool[key].json();
  }
  offered_.declare(std::move(function), true, tool);
}

void ResponsesTools::update(const JsonField& change, const Log& log) {
  if (change["replace"].given()) offered_.set_all_offered(false);
  for (const JsonField& reference : change["remove"].list_or_empty()) set_offered(reference, false);
  for (const char* key : {"replace", "add"}) {
    for (const JsonField& entry : change[key].list_or_empty()) {
      entry["reference"].given() ? set_offered(entry["reference"], true) : declare(entry["definition"], log);
    }
  }
}

void ResponsesTools::set_offered(const JsonField& reference, bool is_offered) {
  if (!reference["name"].given()) return;
  if (reference["type"].json() != "namespace") return offered_.set_offered(model_name(reference), is_offered);
  const std::string& group = reference["name"].string();
  for (auto entry = model_names_.lower_bound({group, ""}); entry != model_names_.end() && entry->first.first == group;
       ++entry) {
    offered_.set_offered(entry->second, is_offered);
  }
}

std::string ResponsesTools::model_name(const JsonField& item) const {
  const auto found = model_names_.find({item["namespace"].string_or_empty(), item["name"].string()});
  return found == model_names_.end() ? item["name"].string() : found->second;
}

DeclaredTool ResponsesTools::find(std::string_view model_name) const {
  const auto found = by_model_name_.find(model_name);
  return found != by_model_name_.end() ? found->second : DeclaredTool{std::string(model_name), ""};
}

}  // namespace coppice::server
