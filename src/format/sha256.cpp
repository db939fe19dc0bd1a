#include "format/sha256.h"

// The EVP functions that replace these cannot export a hash's state.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include <bit>

#include "base/error.h"

namespace coppice {

Sha256::Sha256() {
  SHA256_CTX context{};
  SHA256_Init(&context);
  state_ = std::bit_cast<decltype(state_)>(context);
}

void Sha256::update(std::span<const std::byte> bytes) {
  auto context = std::bit_cast<SHA256_CTX>(state_);
  SHA256_Update(&context, bytes.data(), bytes.size());
  state_ = std::bit_cast<decltype(state_)>(context);
}

std::string Sha256::hex() const {
  auto context = std::bit_cast<SHA256_CTX>(state_);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256_Final(digest.data(), &context);
  std::string text;
  for (const unsigned value : digest) text += fmt::format("{:02x}", value);
  return text;
}

void Sha256::expect(std::string_view hex_digest, std::string_view origin) const {
  if (const std::string actual = hex(); actual != hex_digest) {
    fail(ErrorKind::kCorrupt, "{} does not match its published SHA-256: it is {} but should be {}", origin, actual,
         hex_digest);
  }
}

}  // namespace coppice
