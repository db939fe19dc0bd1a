#pragma once

#include <map>
#include <set>
#include <string>

#include "backend/backend.h"
#include "experts/expert_reader.h"
#include "model/tensor_choice.h"

namespace coppice {

// The memory of some loaded tensors.
struct Weights {
  std::vector<Buffer> buffers;
  uint64_t bytes = 0;
};

// Moves a packed file's tensors into memory as the blocks ask for them, checking their shapes and checksums. They share
// one buffer if the device takes one so large. Otherwise each layer has its own, as has each tensor outside the layers.
class WeightLoader {
 public:
  WeightLoader(Backend& backend, const PackedFile& file, TensorChoice choice);
  WeightLoader(Backend& backend, const PackedFile& file, std::string_view prefix)
      : WeightLoader(backend, file, TensorChoice{std::string(prefix)}) {}

  struct Expert {
    ExpertLayout layout;
    uint64_t offset;  // In the file.
    uint64_t size;
    DevicePtr<const std::byte> loaded;  // Null without experts.
  };

  Matrix matrix(const std::string& name, int rows, int cols, bool bias = false);
  DevicePtr<const float> vector(const std::string& name, int size);
  float number(const std::string& name);                                           // A vector of one, for the host.
  DevicePtr<const float> transposed(const std::string& name, int rows, int cols);  // Of f32.
  // The three matrices whose names start with `prefix`, and any biases, in one piece as they lie in the file. Experts
  // that are asked for in turn lie one after another.
  Expert expert(const std::string& prefix, int hidden, int width, bool bias);
  [[noreturn]] void reject(const std::string& name, std::string_view problem) const;

  // Hands over the memory. Throws if the file holds a tensor that nothing asked for.
  Weights finish();

 private:
  const PackedEntry& claim_matrix(const std::string& name, int rows, int cols);
  const PackedEntry& claim_floats(const std::string& name, size_t count);
  DevicePtr<const float> signs(const std::string& name, int count);  // Null if the file has none.
  std::string piece_of(const std::string& name) const;
  DevicePtr<std::byte> take(const std::string& name, uint64_t bytes, bool for_matrix);
  DevicePtr<std::byte> load(const PackedEntry& entry);

  Backend& backend_;
  const PackedFile& file_;
  bool with_experts_;
  bool is_one_piece_;
  // Matrices fill it from the front, so that each is aligned for a direct read, and vectors from the back.
  struct Piece {
    Buffer memory;
    size_t front = 0;
    size_t back = 0;
  };
  std::map<std::string, Piece> pieces_;
  std::set<std::string> unused_;
  // By their bytes. Matrices with the same signs get one address, which lets a backend prepare their input once.
  std::map<std::string, DevicePtr<const float>> signs_;
};

// Reads the model's experts for streaming, and checks each the first time. It keeps the file open, so a model that is
// removed or replaced goes on working.
ExpertReader::Read checked_expert_reads(const PackedFile& file);

// A small tensor of floats, for the host.
std::vector<float> read_vector(const PackedFile& file, const std::string& name, size_t size);

// The memory that those of a file's tensors take once loaded.
uint64_t loaded_bytes(const PackedFile& file, const TensorChoice& choice);

}  // namespace coppice
