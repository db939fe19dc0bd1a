#pragma once

#include "base/function_ref.h"
#include "engine/prompt_picture.h"
#include "model/model.h"
#include "vision/tower_pass.h"

namespace coppice {

// Makes the rows of a prompt's pictures shortly before the model reads them, and drops them afterwards.
class PictureReader {
 public:
  // The pictures and the model must outlive it.
  PictureReader(std::span<const PromptPicture> pictures, const Model& model);

  std::span<const PictureRows> rows() const { return rows_; }  // For each tile.
  bool has_rows_after(int length) const { return !rows_.empty() && rows_.back().end() > length; }
  bool in_pass() const { return pass_ != nullptr; }

  // For a prompt that has been read up to `length`: how far it can be read on. Nothing if it has taken a step towards
  // that and must be called again. `make_room` is told beforehand of the memory that a picture will take.
  std::optional<int> prepare(int length, const std::function<bool()>* cancelled, FunctionRef<void(uint64_t)> make_room);
  // Gives back all its memory.
  void release();

 private:
  void begin(size_t index, const std::function<bool()>* cancelled, FunctionRef<void(uint64_t)> make_room);
  void keep(size_t index, std::vector<float> values);

  std::span<const PromptPicture> pictures_;
  Backend* backend_;
  std::vector<int> axes_;
  std::vector<std::string> identities_;  // These three are by picture.
  std::vector<std::vector<float>> values_;
  std::vector<Buffer> reserved_;
  std::vector<PictureRows> rows_;
  std::unique_ptr<TowerPass> pass_;
};

}  // namespace coppice
