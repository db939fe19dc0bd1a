#include "base/base64.h"

#include <array>
#include <cstdint>

namespace coppice {
namespace {

constexpr std::string_view kBase64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr uint8_t kSkippedSymbol = 64;
constexpr uint8_t kWrongSymbol = 65;

constexpr auto kBase64Values = [] {
  std::array<uint8_t, 256> values{};
  values.fill(kWrongSymbol);
  for (uint8_t value = 0; const char digit : kBase64Digits) values.at(digit) = value++;
  values['-'] = values['+'];
  values['_'] = values['/'];
  values['\r'] = values['\n'] = kSkippedSymbol;
  return values;
}();

}  // namespace

std::string encode_base64(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size() / 3 * 4 + 4);
  uint32_t bits = 0;
  int count = 0;
  for (const char byte : bytes) {
    bits = bits << 8 | static_cast<uint8_t>(byte);
    for (count += 8; count >= 6; count -= 6) text += kBase64Digits[bits >> (count - 6) & 63];
  }
  if (count > 0) text += kBase64Digits[bits << (6 - count) & 63];
  return text.append((4 - text.size() % 4) % 4, '=');
}

std::optional<std::string> decode_base64(std::string_view text) {
  std::string bytes(text.size() / 4 * 3 + 2, '\0');
  char* next = bytes.data();
  uint32_t bits = 0;
  int count = 0;
  for (const char symbol : text.substr(0, text.find_last_not_of("=\r\n") + 1)) {
    const uint8_t value = kBase64Values[static_cast<uint8_t>(symbol)];
    if (value == kWrongSymbol) return std::nullopt;
    if (value == kSkippedSymbol) continue;
    bits = bits << 6 | value;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    *next++ = static_cast<char>(bits >> count);
  }
  bytes.resize(next - bytes.data());
  return bytes;
}

}  // namespace coppice
