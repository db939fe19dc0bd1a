#pragma once

#include "model/blocks/block.h"

namespace coppice {

class AttentionMixer final : public Mixer {
 public:
  AttentionMixer(const BlockParts& parts, const AttentionSpec& spec);

  std::unique_ptr<MixerState> new_state() const override;
  static size_t state_bytes(const DeviceInfo& device, const AttentionSpec& spec, KvType type, int tokens);  // At most.
  void forward(const Chunk& chunk, Activations& scratch) const override;
  // Only caches the rows' keys and values. With `normalized`, the rows bypass the block's norm.
  void store(const Chunk& chunk, Activations& scratch, bool normalized) const;

 private:
  bool has_own_kv() const { return spec_.has_own_kv(); }
  // Without `mixed` the rows ask nothing.
  void attend(const Chunk& chunk, const Input& rows, Activations& scratch, DevicePtr<float> mixed) const;
  void grow_queries(const Chunk& chunk, DevicePtr<float> queries) const;

  AttentionSpec spec_;
  KvShape shape_;
  Matrix query_;
  Matrix key_;
  Matrix value_;
  DevicePtr<const float> query_norm_;
  DevicePtr<const float> key_norm_;
  DevicePtr<const float> sinks_;
  Matrix out_;
  std::vector<Clip> clips_;  // Of the query, key, value and output, if they are clipped.
};

}  // namespace coppice
