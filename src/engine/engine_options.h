#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "backend/devices.h"
#include "decode/batch_grower.h"
#include "model/model_spec.h"
#include "plan/memory_plan.h"

namespace coppice {

struct EngineOptions : PlanOptions {
  std::string device = kAnyDevice;
  int threads = 0;                       // 0: one for each fast core.
  std::optional<Devices> found_devices;  // If set, they stand for those two, with the memory that was then free.
  bool lookup = true;                    // Draft from earlier occurrences in the text.
  bool recycle = true;                   // Draft from the target's earlier runners-up.
  std::optional<std::filesystem::path> draft_model;  // A small model or a trained drafter.
  int queue = 64;                                    // Requests that may wait, beside those that run.
  int tree_size = 0;                                 // Nodes per pass, at most 32. 0: as measurements suggest.
  float skip_below = 0;      // Lossy: a streamed expert that is not in memory is left out if its weight is below this.
  bool whole_vocab = false;  // Sample and draft among all of the head's rows, however few tokens the tokenizer has.
  Growth growth{};
  std::filesystem::path home{};          // If set, prefixes may be stored in this store:
  std::optional<uint64_t> prefix_bytes;  // those of any text, in this many bytes, or if unset those of saved chats.
  std::string chat_template{};           // If set, in place of the model's.
  // For whoever makes prompts of pictures: "auto", "off" or the source of a vision tower, and the most tokens that a
  // picture may take, if not as many as its tower says.
  std::string tower = "auto";
  int image_tokens = 0;

  Devices devices() const { return found_devices ? *found_devices : choose_devices(device, threads); }
};

}  // namespace coppice
