#pragma once

#include <array>
#include <memory>
#include <span>

#include "backend/growing_array.h"

namespace coppice {

// What one mixer remembers of one sequence. The sequence knows its length; a pass only adds scratch beyond it.
class MixerState {
 public:
  virtual ~MixerState() = default;

  // Makes room for a pass to write the slots from `length` to `end`.
  virtual void reserve(int length, int end) = 0;
  // Keeps the nodes on `path` of the tree that was passed at `length`.
  virtual void commit(int length, std::span<const int> path) = 0;
  virtual void truncate(int length) = 0;
  virtual std::unique_ptr<MixerState> snapshot() const = 0;
};

// A run of a chunk's rows that belongs to one sequence.
struct Segment {
  int first_row;
  int rows;
  int slots;                                  // More than any of their slots.
  const std::unique_ptr<MixerState>* states;  // The sequence's, by layer.
};

// The rows that go through a block together.
struct Chunk {
  int rows;
  DevicePtr<float> residual;  // [rows][width]; each block adds to it.
  DevicePtr<const RowPlace> places;
  std::span<const DevicePtr<const float>> turns;  // For each RoPE of the model.
  std::span<const Segment> segments;
};

// Arrays that a block may use while it runs.
using BlockScratch = std::array<GrowingArray<float>, 4>;

// The part of a layer that mixes across positions.
class Mixer {
 public:
  virtual ~Mixer() = default;

  virtual std::unique_ptr<MixerState> new_state() const = 0;
  virtual size_t state_bytes(int tokens) const = 0;
  virtual void forward(const Chunk& chunk, BlockScratch& scratch) const = 0;
};

}  // namespace coppice
