#pragma once

#include "decode/decoder.h"
#include "engine/stored_prefixes.h"

namespace coppice {

// The stored prefixes of a target, and of its draft model if that is a small one. A trained drafter starts afresh.
struct StoredTexts {
  StoredPrefixes target;
  std::optional<StoredPrefixes> draft;

  // Moves the decoder on, if more of its text is stored than it has.
  void load(const std::string& folder, Decoder& decoder) const;
  // Returns a warning, or nothing.
  std::string store(const std::string& folder, Decoder& decoder) const;
};

}  // namespace coppice
