#pragma once

#include "model/blocks/kv_cache.h"
#include "model/model_spec.h"
#include "model/weights.h"

namespace coppice {

class AttentionMixer final : public Mixer {
 public:
  AttentionMixer(Backend& backend, PagePool& pool, const ModelSpec& model, int layer, WeightLoader& weights,
                 const std::string& prefix);

  std::unique_ptr<MixerState> new_state() const override;
  size_t state_bytes(int tokens) const override;
  void forward(const Chunk& chunk, BlockScratch& scratch) const override;

 private:
  Backend& backend_;
  PagePool& pool_;
  int layer_;
  AttentionSpec spec_;
  KvShape shape_;
  int rope_pairs_;
  float epsilon_;
  DevicePtr<const float> norm_;
  Matrix query_;
  Matrix key_;
  Matrix value_;
  Matrix out_;
};

}  // namespace coppice
