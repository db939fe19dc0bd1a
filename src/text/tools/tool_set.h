#pragma once

#include <mutex>

#include "text/schema/shapes.h"

namespace coppice {

// A tool's parameters, compiled.
struct ToolSchema {
  explicit ToolSchema(const Json& parameters);

  Shapes shapes;
  ShapeId arguments;                       // Any object will do if the schema allows none.
  std::vector<std::string_view> odd_keys;  // Those that look like markup where keys are bare. The longest is first.
};

// The tools of one request. Threads may share it.
class ToolSet {
 public:
  // `tools` are normalised, and must outlive it.
  explicit ToolSet(const Json& tools);

  size_t size() const { return tools_.size(); }
  std::optional<size_t> find(std::string_view name) const;

  const std::string& name(size_t tool) const;
  const Json& parameters(size_t tool) const;
  bool is_strict(size_t tool) const;
  bool may_omit_arguments(size_t tool) const;
  // Compiled when it is first asked for, so that a tool costs next to nothing unless it is called.
  const ToolSchema& schema(size_t tool) const;

 private:
  struct Tool {
    const Json* function = nullptr;
    mutable std::once_flag compiled;
    mutable std::unique_ptr<ToolSchema> schema;
  };

  std::vector<Tool> tools_;
  std::unordered_map<std::string_view, size_t> indices_;
};

}  // namespace coppice
