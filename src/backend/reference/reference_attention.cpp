#include <algorithm>

#include "backend/host_kv.h"
#include "backend/reference/formulas.h"
#include "backend/reference/reference_backend.h"
#include "base/half.h"

namespace coppice {
namespace {

// One head's key or value in one slot.
class CachedHead {
 public:
  CachedHead(const KvPages& cache, int head, int slot, bool is_value)
      : shape_(cache.shape),
        page_(cache.table.address[slot / kPageSlots]),
        head_(head),
        slot_(slot),
        value_(is_value) {}

  void store(std::span<const float> values) const {
    if (shape_.type == KvType::kF16) {
      for (int dim = 0; dim < shape_.head_dim; ++dim) {
        at<uint16_t>(dim) = float_to_half(std::clamp(values[dim], -kMaxHalf, kMaxHalf));
      }
      return;
    }
    float largest = 1e-30F;
    for (const float value : values) largest = std::max(largest, std::abs(value));
    scale() = largest / 127;
    for (int dim = 0; dim < shape_.head_dim; ++dim) {
      at<int8_t>(dim) = static_cast<int8_t>(std::lrint(values[dim] * (127 / largest)));
    }
  }

  float operator[](int dim) const {
    if (shape_.type == KvType::kF16) return half_to_float(at<uint16_t>(dim));
    return scale() * static_cast<float>(at<int8_t>(dim));
  }

 private:
  template <class Element>
  Element& at(int dim) const {
    return page_.as<Element>().address[(value_ ? kv_value_index : kv_key_index)(shape_.head_dim, head_, slot_, dim)];
  }
  float& scale() const {
    return page_.as<float>().address[kv_scale_index(shape_.head_dim, shape_.heads, head_, value_, slot_)];
  }

  KvShape shape_;
  DevicePtr<std::byte> page_;
  int head_;
  int slot_;
  bool value_;
};

std::vector<float> turned_head(const Attention& attention, int row, const float* start, DevicePtr<const float> norm) {
  std::vector<float> head(start, start + attention.cache.shape.head_dim);
  if (norm) head = reference::normalized(head, norm.address, attention.epsilon);
  const int pairs = attention.rope_pairs;
  const float* cos_sin = attention.cos_sin.address + size_t{2} * pairs * row;
  for (int i = 0; i < pairs; ++i) {
    const float a = head[i];
    const float b = head[pairs + i];
    head[i] = a * cos_sin[i] - b * cos_sin[pairs + i];
    head[pairs + i] = b * cos_sin[i] + a * cos_sin[pairs + i];
  }
  return head;
}

std::vector<int> visible_slots(const RowPlace& place, int window) {
  std::vector<int> slots(place.shared);
  std::iota(slots.begin(), slots.end(), 0);
  for (int bit = 0; bit < 64; ++bit) {
    if (((place.branch >> bit) & 1U) != 0) slots.push_back(place.shared + bit);
  }
  const auto past_own = std::ranges::upper_bound(slots, place.slot);
  if (window > 0 && window < past_own - slots.begin()) slots.erase(slots.begin(), past_own - window);
  return slots;
}

void store_row(const Attention& attention, int row) {
  const auto [heads, dims, type] = attention.cache.shape;
  const int slot = attention.places.address[row].slot;
  for (int head = 0; head < heads; ++head) {
    const size_t at = (static_cast<size_t>(row) * heads + head) * dims;
    std::vector<float> value(attention.values.address + at, attention.values.address + at + dims);
    if (attention.value_norm) value = reference::normalized(value, nullptr, attention.epsilon);
    CachedHead(attention.cache, head, slot, true).store(value);
    CachedHead(attention.cache, head, slot, false)
        .store(turned_head(attention, row, attention.keys.address + at, attention.key_norm));
  }
}

void attend_head(const Attention& attention, int row, int head) {
  const int dims = attention.cache.shape.head_dim;
  const int kv_head = head / (attention.heads / attention.cache.shape.heads);
  const size_t at = (static_cast<size_t>(row) * attention.heads + head) * dims;
  const float* projected = attention.queries.address + (attention.gated ? 2 * at : at);
  const std::vector<float> query = turned_head(attention, row, projected, attention.query_norm);

  const std::vector<int> slots = visible_slots(attention.places.address[row], attention.window);
  std::vector<double> weights(slots.size());
  for (size_t i = 0; i < slots.size(); ++i) {
    const CachedHead key(attention.cache, kv_head, slots[i], false);
    for (int dim = 0; dim < dims; ++dim) weights[i] += double{query[dim]} * key[dim];
  }
  const double largest = std::ranges::max(weights);
  for (double& weight : weights) weight = std::exp((weight - largest) * attention.scale);
  const double sink = attention.sinks ? std::exp(attention.sinks.address[head] - largest * attention.scale) : 0;
  const double total = std::accumulate(weights.begin(), weights.end(), sink);

  for (int dim = 0; dim < dims; ++dim) {
    double sum = 0;
    for (size_t i = 0; i < slots.size(); ++i)
      sum += weights[i] * CachedHead(attention.cache, kv_head, slots[i], true)[dim];
    if (attention.gated) sum *= reference::sigmoid(projected[dims + dim]);
    attention.out.address[at + dim] = static_cast<float>(sum / total);
  }
}

}  // namespace

void ReferenceBackend::attend(const Attention& attention) {
  for (int row = 0; attention.keys && row < attention.rows; ++row) store_row(attention, row);
  for (int row = 0; row < attention.rows; ++row) {
    for (int head = 0; head < attention.heads; ++head) attend_head(attention, row, head);
  }
}

}  // namespace coppice
