#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

namespace coppice {

// A running SHA-256 made of plain bytes, so that it can be saved and continued by another process on this machine.
class Sha256 {
 public:
  static constexpr size_t kHexLength = 64;

  Sha256();
  void update(std::span<const std::byte> bytes);
  // Throws kCorrupt, naming `origin`, unless the bytes so far have this lower-case digest.
  void expect(std::string_view hex_digest, std::string_view origin) const;

 private:
  std::array<std::byte, 112> state_{};
};

}  // namespace coppice
