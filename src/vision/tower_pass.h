#pragma once

#include "model/stage.h"
#include "vision/pixels.h"
#include "vision/tower.h"

namespace coppice {

// One picture on its way through a tower, in steps between which the backend may run other passes. It holds the
// weights of one layer at a time, so a tower of a gigabyte needs some tens of megabytes.
class TowerPass {
 public:
  // `pixels` have the layout's last size. The tower and `cancelled` must outlive the pass.
  TowerPass(const Tower& tower, Backend& backend, Pixels pixels, const PictureLayout& layout,
            const std::function<bool()>* cancelled);
  TowerPass(const TowerPass&) = delete;
  TowerPass& operator=(const TowerPass&) = delete;
  ~TowerPass() = default;

  // Runs a layer over a tile. False once there is nothing left but to finish.
  bool advance();
  // The rows for the model: [tile][token][width].
  std::vector<float> finish();

 private:
  DevicePtr<float> rows_of(int tile) const { return residual_.data() + tile * patches_.size() * tower_.stack().width; }
  void load_layer(int layer);

  const Tower& tower_;
  Backend& backend_;
  int tiles_;
  std::vector<TokenId> patches_;  // Of one tile. They are no tokens, but a pass counts its rows by these.
  PictureRows grid_;
  GrowingArray<float> residual_;
  PagePool pages_;
  std::optional<Sequence> sequence_;  // Its one state has the keys and values of each layer and tile in turn.
  PassItem item_;
  std::optional<PassRows> rows_;
  const std::function<bool()>* cancelled_;
  Weights weights_;
  std::optional<Layer> layer_;
  Activations scratch_;
  int step_ = 0;
};

}  // namespace coppice
