#pragma once

#include <cstdint>

// Plain data that models, backends and every instruction set's kernels share.
namespace coppice {

// How a gated block joins its two projections: as activation(gate) * up, unless noted.
enum class Activation : uint8_t {
  kSilu,
  kGelu,  // In its tanh form.
  // g * sigmoid(kSwigluGain * g) * (u + 1), where g is the gate held below kSwigluLimit, and u is up held within +-
  // that.
  kClampedSwiglu,
};

// A function of one value.
enum class Curve : uint8_t {
  kNone,
  kGelu,  // In its tanh form.
  kExactGelu,
};

constexpr float kSwigluGain = 1.702F;
constexpr float kSwigluLimit = 7;

enum class KvType : uint8_t {
  kF16,
  kQ8,  // int8 with an f32 scale for each head of each token.
};

struct KvShape {
  int heads = 0;
  int head_dim = 0;
  KvType type = KvType::kF16;

  bool operator==(const KvShape&) const = default;
};

struct DeltaNetShape {
  int key_heads = 0;
  int value_heads = 0;  // A multiple of key_heads.
  int key_dim = 0;
  int value_dim = 0;
  bool tiled = false;  // Value head j uses key head j mod key_heads, rather than j / (value_heads / key_heads).

  bool operator==(const DeltaNetShape&) const = default;
};

// One of the experts that a row goes to.
struct Route {
  int32_t expert;
  float weight;
};

}  // namespace coppice
