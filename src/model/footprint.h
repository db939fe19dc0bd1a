#pragma once

#include "backend/backend.h"
#include "model/drafter_spec.h"

namespace coppice {

// The memory that a model would take, known before it is loaded. All are upper bounds.
class Footprint {
 public:
  Footprint(const Backend& backend, const ModelSpec& spec, KvType kv_type)
      : backend_(backend), spec_(spec), kv_type_(kv_type) {}

  uint64_t state_bytes(int tokens) const;     // The KV and recurrent state of one text that long.
  uint64_t chunk_bytes() const;               // The blocks' scratch, however many rows a pass has,
  uint64_t row_bytes(size_t taps = 0) const;  // and what each row adds,
  uint64_t logit_bytes() const;               // and each row of logits.

 private:
  const Backend& backend_;
  const ModelSpec& spec_;
  KvType kv_type_;
};

// What a trained drafter remembers of one text that long.
uint64_t drafter_state_bytes(const Backend& backend, const DrafterSpec& spec, int tokens);

}  // namespace coppice
