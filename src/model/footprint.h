#pragma once

#include "backend/device.h"
#include "model/drafter_spec.h"

namespace coppice {

// The memory that a model, or a stage of it, would take on a device, known before it is loaded. All are upper bounds.
class Footprint {
 public:
  // The device and the spec must outlive it.
  Footprint(const DeviceInfo& device, const ModelSpec& spec, KvType kv_type, std::optional<LayerRange> layers = {});

  uint64_t state_bytes(int tokens) const;       // The KV and recurrent state of one text that long.
  uint64_t chunk_bytes() const;                 // The blocks' scratch, however many rows a pass has,
  uint64_t row_bytes(size_t tapped = 0) const;  // and what each row adds,
  uint64_t logit_bytes() const;                 // and each row of logits.

 private:
  const DeviceInfo& device_;
  const ModelSpec& spec_;
  LayerRange range_;
  std::span<const LayerSpec> layers_;
  KvType kv_type_;
};

// What a trained drafter remembers of one text that long.
uint64_t drafter_state_bytes(const DeviceInfo& device, const DrafterSpec& spec, int tokens);

}  // namespace coppice
