#pragma once

#include <span>
#include <string>

#include "engine/engine_options.h"

// The engine's options as users set them, on the command line or in an SDK.
namespace coppice {

// A value as it was given. Each reading throws kInvalidArgument, naming the setting, if it is not of that kind.
class SettingValue {
 public:
  virtual ~SettingValue() = default;

  virtual std::string name() const = 0;  // As the user spelt it.
  virtual std::string text() const = 0;
  virtual bool is(std::string_view word) const = 0;  // This one never throws.
  virtual int integer(int low, int high) const = 0;
  virtual float number(float low, float high) const = 0;
  virtual uint64_t bytes() const = 0;
};

struct EngineSetting {
  std::string_view name;  // In the SDKs.
  const char* flag;
  std::string values;  // For --help, as is the next.
  const char* help;
  void (*read)(const SettingValue& value, EngineOptions& options);
};

std::span<const EngineSetting> engine_settings();
const EngineSetting* find_engine_setting(std::string_view name);  // Or null.

}  // namespace coppice
