// The only file that includes toml++.

#include "cli/settings_file.h"

#include <toml++/toml.h>

#include <set>
#include <sstream>

#include "base/error.h"
#include "base/file.h"
#include "cli/settings.h"
#include "cli/text_input.h"

namespace coppice::cli {
namespace {

constexpr size_t kMaxSettingsBytes = 256 << 10;
constexpr size_t kMaxSettingsLineBytes = 2048;  // Also limits how deep a dotted key nests, which toml++ does not.

class SettingsReader {
 public:
  explicit SettingsReader(std::string path) : path_(std::move(path)) {}

  std::vector<Setting> read(std::string_view text) {
    check_line_lengths(text);
    toml::table file;
    try {
      file = toml::parse(text);
    } catch (const toml::parse_error& error) {
      refuse(error.source().begin.line,
             fmt::format(R"({} (the file is TOML, where a text such as "8G" has quotes))", error.description()));
    }
    for (const auto& [key, node] : file) {
      if (key.str() == "models") {
        read_models(node);
      } else {
        read_setting("", key, node);
      }
    }
    return std::move(settings_);
  }

 private:
  [[noreturn]] void refuse(size_t line, std::string_view problem) const {
    fail(ErrorKind::kInvalidArgument, "{}, line {}: {}", path_, line, problem);
  }

  void check_line_lengths(std::string_view text) const {
    for (size_t line = 1, start = 0; start < text.size(); ++line) {
      const size_t end = std::min(text.find('\n', start), text.size());
      if (end - start > kMaxSettingsLineBytes)
        refuse(line, fmt::format("it is longer than {} bytes", kMaxSettingsLineBytes));
      start = end + 1;
    }
  }

  const toml::table& table_of_models(const toml::node& node) const {
    if (!node.is_table())
      refuse(node.source().begin.line, R"(a model's settings go under a line such as [models."NAME"])");
    return *node.as_table();
  }

  void read_models(const toml::node& models) {
    for (const auto& [name, section] : table_of_models(models)) {
      if (name.empty()) refuse(name.source().begin.line, "the model's name is empty");
      for (const auto& [key, node] : table_of_models(section)) read_setting(std::string(name.str()), key, node);
    }
  }

  // As it would follow its flag.
  std::string text_of(const toml::node& node) const {
    if (const auto* text = node.as_string()) return text->get();
    if (const auto* truth = node.as_boolean()) return truth->get() ? "on" : "off";
    if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
    if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
    if (!node.is_table()) refuse(node.source().begin.line, "expected a text, a number, true or false");
    std::ostringstream json;
    json << toml::json_formatter(node);
    return json.str();
  }

  void read_setting(const std::string& model, const toml::key& key, const toml::node& node) {
    const size_t line = key.source().begin.line;
    Setting setting{model, "--" + std::string(key.str()), {}};
    std::ranges::replace(setting.flag, '_', '-');
    if (node.is_table() && setting.flag != "--chat-template-kwargs")
      refuse(line, R"(a model's settings go under a line such as [models."NAME"], with the quotes)");
    if (!seen_.emplace(model, setting.flag).second) refuse(line, fmt::format("{} is set twice", key.str()));
    if (const toml::array* list = node.as_array()) {
      for (const toml::node& item : *list) setting.values.push_back(text_of(item));
    } else {
      setting.values.push_back(text_of(node));
    }
    try {
      check_setting(setting);
    } catch (const Error& error) {
      refuse(line, error.what());
    }
    settings_.push_back(std::move(setting));
  }

  std::string path_;
  std::vector<Setting> settings_;
  std::set<std::pair<std::string, std::string>> seen_;
};

}  // namespace

std::vector<Setting> read_settings_file() {
  const std::filesystem::path path = Store::default_home() / "settings.toml";
  if (std::error_code unreachable; !exists(path, unreachable)) return {};
  const std::string name = path.string();
  return SettingsReader(name).read(with_plain_line_ends(checked_text(read_file(path, kMaxSettingsBytes), name)));
}

}  // namespace coppice::cli
