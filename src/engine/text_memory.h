#pragma once

#include <array>

#include "decode/drafters/draft_model.h"
#include "plan/memory_plan.h"

namespace coppice {

// Bytes of KV and recurrent state in each stage's memory.
struct StateBytes {
  std::array<uint64_t, Model::kMostStages> stages{};

  StateBytes operator+(const StateBytes& other) const;
  bool exceeds(const StateBytes& other) const;  // In any stage.
};

// The memory that a plan leaves for the states of texts, the drafter's among them.
class TextMemory {
 public:
  // Rather than outgrow the plan, the stages' pages call `reclaim` for as long as that returns true.
  TextMemory(Model& target, const DraftModel* draft, const MemoryPlan& plan, const std::function<bool()>& reclaim);
  TextMemory(const TextMemory&) = delete;
  TextMemory& operator=(const TextMemory&) = delete;
  ~TextMemory();

  StateBytes of_text(size_t tokens) const;  // With a tree after it.
  bool holds(const StateBytes& bytes) const { return !bytes.exceeds(text_room_); }
  // Whether cached texts take more than their share beside these.
  bool is_cache_too_large(const StateBytes& kept) const { return used().exceeds(kept + cache_room_); }
  uint64_t used_bytes() const;
  // Drops cached texts until this much of their room is free in the last stage, for a picture. Throws kOutOfMemory.
  void lend(uint64_t bytes);
  void trim();  // Frees the slabs that no text uses.

 private:
  StateBytes used() const;

  Model& target_;
  const DraftModel* draft_;
  int context_;
  std::function<bool()> reclaim_;
  StateBytes text_room_;
  StateBytes cache_room_;
};

}  // namespace coppice
