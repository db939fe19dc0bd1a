#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace coppice {

constexpr size_t kCommitHexLength = 40;

inline bool is_hex_digest(std::string_view text, size_t length) {
  return text.size() == length && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// A running SHA-256 made of plain bytes, so that it can be saved and continued by another process on this machine.
class Sha256 {
 public:
  static constexpr size_t kHexLength = 64;

  Sha256();
  void update(std::span<const std::byte> bytes);
  // The digest of the bytes so far, in lower case.
  std::string hex() const;
  // Throws kCorrupt, naming `origin`, unless the bytes so far have this lower-case digest.
  void expect(std::string_view hex_digest, std::string_view origin) const;

 private:
  std::array<std::byte, 112> state_{};
};

inline std::string sha256_hex(std::string_view bytes) {
  Sha256 hash;
  hash.update(std::as_bytes(std::span(bytes)));
  return hash.hex();
}

}  // namespace coppice
