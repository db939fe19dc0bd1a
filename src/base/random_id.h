#pragma once

#include <random>
#include <string>
#include <string_view>

namespace coppice {

// Letters and digits. It is unique, not secret.
inline std::string random_id(size_t size) {
  constexpr std::string_view kSymbols = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  std::random_device random;
  std::string id(size, ' ');
  for (char& symbol : id) symbol = kSymbols[random() % kSymbols.size()];
  return id;
}

}  // namespace coppice
