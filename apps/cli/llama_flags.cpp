#include "cli/llama_flags.h"

#include <span>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/lower_case.h"
#include "cli/llama_flag_tables.h"
#include "cli/serve_options.h"
#include "cli/terminal.h"
#include "cli/text_input.h"
#include "format/gguf.h"
#include "text/sampler_names.h"

namespace coppice::cli {
namespace {

bool is_among_words(std::string_view word, std::string_view words) {
  return std::ranges::count(split_text(words, " "), word) > 0;
}

bool is_whole_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// Our own flags that are followed by a value.
std::vector<std::string> own_flags_with_values() {
  Options unused;
  std::vector<OptionGroup> groups = generation_options(unused);
  groups.insert(groups.end(),
                {{"", server_options(unused)}, {"", served_model_options(unused)}, {"", {alias_option(unused)}}});
  std::vector<std::string> flags;
  for (const OptionGroup& group : groups) {
    for (const OptionSpec& option : group.options) {
      if (!option.type.empty()) flags.push_back(option.flag);
    }
  }
  return flags;
}

// It has a key on each line, and comments.
std::string only_key_in(const std::string& path) {
  std::vector<std::string> keys = split_text(read_text_file(path), "\n");
  std::erase_if(keys, [](const std::string& line) { return is_blank(line) || line.starts_with('#'); });
  if (keys.size() != 1)
    fail(ErrorKind::kInvalidArgument, "--api-key-file: {} must hold one key, not {}", path, keys.size());
  return split_text(keys.front(), " \t").front();
}

// llama-server runs a file of floats as it is, where a pull would quantise it.
std::string at_own_width(const std::string& model) {
  if (std::error_code unreachable; !model.ends_with(".gguf") || !std::filesystem::is_regular_file(model, unreachable))
    return model;
  const File file = File::open_to_read(model);
  const auto read = [&](uint64_t begin, uint64_t end) {
    std::string bytes(end - begin, '\0');
    file.read_at(begin, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  };
  const Json type = GgufHeader(read, file.size(), model).settings("general.").value("file_type", Json());
  constexpr std::array kOfFloats = {0, 1, 32};  // F32, F16 and BF16.
  return std::ranges::any_of(kOfFloats, [&](int number) { return type == number; }) ? model + ":f16" : model;
}

// llama.cpp calls a GPU by its kind in capitals and its number, and may list several.
std::string device_from_llama(const std::string& devices) {
  if (devices == "none") return kHostDevice;
  const std::string first = devices.substr(0, devices.find(','));
  const size_t number = first.find_last_not_of("0123456789") + 1;
  if (first == in_lower_case(first) || number == first.size()) return devices;
  if (first != devices) note(fmt::format("Only {} is used of the devices {}", first, devices));
  return in_lower_case(first.substr(0, number)) + ":" + first.substr(number);
}

class LlamaTranslator {
 public:
  explicit LlamaTranslator(std::span<const std::string> arguments) : rest_(arguments) {}

  std::vector<std::string> translate() {
    while (!rest_.empty() && rest_.front() != "--") translate_next();
    if (!hub_file_.empty() && repo_.empty()) fail(ErrorKind::kInvalidArgument, "--hf-file needs --hf-repo");
    if (!repo_.empty()) ours_.push_back(hub_file_.empty() ? repo_ : repo_.substr(0, repo_.find(':')) + ":" + hub_file_);
    ours_.insert(ours_.end(), rest_.begin(), rest_.end());
    return std::move(ours_);
  }

 private:
  void translate_next() {
    const std::string& argument = rest_.front();
    rest_ = rest_.subspan(1);
    flag_ = argument;
    value_.reset();
    if (argument.starts_with("--")) {
      const size_t equals = argument.find('=');
      if (equals != std::string::npos) value_ = argument.substr(equals + 1);
      flag_ = argument.substr(0, equals);
      std::ranges::replace(flag_, '_', '-');
    }
    if (take_model() || take_special() || take_from_tables()) return;
    if (std::ranges::count(own_, flag_) > 0) return give(flag_, value());
    ours_.push_back(value_ ? argument : flag_);
  }

  bool is(std::string_view names) const { return is_among_words(flag_, names); }
  void give(const std::string& flag, const std::string& value) { ours_.insert(ours_.end(), {flag, value}); }
  void ignore(std::string_view reason) const { note(fmt::format("Ignoring {}: {}", flag_, reason)); }

  const std::string& value() {
    if (value_) return *value_;
    if (rest_.empty()) fail(ErrorKind::kInvalidArgument, "{} needs a value (see --help)", flag_);
    return value_.emplace(std::exchange(rest_, rest_.subspan(1)).front());
  }

  bool take_model() {
    if (is("-m --model -mu --model-url")) {
      ours_.push_back(at_own_width(value()));
    } else if (is("-hf -hfr --hf-repo")) {
      repo_ = value();
    } else if (is("-hff --hf-file")) {
      hub_file_ = value();
    } else {
      return false;
    }
    return true;
  }

  // Those whose meaning depends on their value.
  bool take_special() {
    if (is("-ngl --gpu-layers --n-gpu-layers") && value() == "0") {
      give("--device", kHostDevice);
    } else if (is("-dev --device")) {
      give("--device", device_from_llama(value()));
    } else if (is("-ctk --cache-type-k -ctv --cache-type-v")) {
      take_cache_type();
    } else if (is("--draft") && is_whole_number(value())) {
      ignore("the size of each tree is chosen by measurement");
    } else if (is("--reasoning-budget") && is_among_words(value(), "-1 0")) {
      if (value() == "0") give("--thinking", "off");
    } else if (is("--sampler-seq --sampling-seq")) {
      std::string names;
      for (const SamplerStep step : steps_of_letters(value()))
        names.append(kSamplerNames[static_cast<size_t>(step)]) += ';';
      give("--samplers", names);
    } else if (is("--no-mmproj --no-mmproj-auto")) {
      give("--tower", "off");
    } else if (is("--pooling")) {
      if (value() == "none")
        fail(ErrorKind::kInvalidArgument, "llama-server's --pooling none is not supported: a text gets one vector");
      ignore("the pooling that the model states is used");
    } else if (is("--cors-origins")) {
      for (const std::string& origin : split_text(value(), ", ")) give("--allow-origin", origin);
    } else if (is("--api-key-file")) {
      give("--api-key", only_key_in(value()));
    } else {
      return false;
    }
    return true;
  }

  void take_cache_type() {
    if (is_among_words(value(), "f16 bf16 f32")) return give("--kv", "f16");
    if (!is_among_words(value(), "q8_0 q5_1 q5_0 q4_1 q4_0 iq4_nl f8_e4m3"))
      refuse_choice(flag_.c_str(), "a type such as f16 or q8_0", value());
    if (value() != "q8_0") note(fmt::format("{} {} is taken as --kv q8, the narrowest here", flag_, value()));
    give("--kv", "q8");
  }

  bool take_from_tables() {
    for (const auto& [names, ours, automatic] : llama::kRenamed) {
      if (!is(names)) continue;
      if (!is_among_words(value(), automatic)) give(ours, value());
      return true;
    }
    for (const auto& [reason, switches, with_value, with_mode] : llama::kIgnored) {
      if (!is(switches) && !is(with_value) && !is(with_mode)) continue;
      const bool has_mode =
          is(with_mode) && !rest_.empty() && is_among_words(rest_.front(), "on off auto 1 0 true false");
      if (is(with_value) || has_mode) value();
      ignore(reason);
      return true;
    }
    for (const auto& [reason, names] : llama::kRefused) {
      if (is(names)) fail(ErrorKind::kInvalidArgument, "llama-server's {} is not supported: {}", flag_, reason);
    }
    return false;
  }

  std::span<const std::string> rest_;
  std::vector<std::string> own_ = own_flags_with_values();
  std::string flag_;                  // The one at hand,
  std::optional<std::string> value_;  // and its value, once that has been taken.
  std::string repo_;
  std::string hub_file_;
  std::vector<std::string> ours_;
};

}  // namespace

std::vector<std::string> translate_llama_flags(const std::vector<std::string>& arguments) {
  return LlamaTranslator(arguments).translate();
}

}  // namespace coppice::cli
