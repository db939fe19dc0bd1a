#include "text/jinja/arguments.h"

#include <algorithm>

namespace coppice::jinja {

const Value& Argument::required() const {
  if (!value_) reject("the argument '{}' is missing", name_);
  return *value_;
}

std::optional<std::string_view> Argument::optional_view() const {
  return given() ? std::optional(value_->view()) : std::nullopt;
}

void Arguments::bind_into(std::span<const std::string_view> names, std::span<Argument> bound) const {
  if (positional.size() > names.size()) {
    reject("expected at most {} arguments but got {}", names.size(), positional.size());
  }
  for (const auto& entry : named) {
    if (std::find(names.begin() + positional.size(), names.end(), entry.first.view()) == names.end()) {
      reject("unexpected argument '{:.80}'", entry.first.view());
    }
  }
  for (size_t i = 0; i < names.size(); ++i) {
    bound[i] = Argument(names[i], i < positional.size() ? &positional[i] : find_entry(named, names[i]));
  }
}

}  // namespace coppice::jinja
