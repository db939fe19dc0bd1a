#include "backend/host_backend.h"

#include <algorithm>
#include <cmath>

#include "backend/host_kv.h"
#include "base/system.h"
#include "format/checked_reads.h"

namespace coppice {
namespace {

template <class Element>
void move_slot(const KvPages& cache, int head, int from, int to) {
  const auto [heads, dims, type] = cache.shape;
  const DevicePtr<std::byte> from_page = cache.table.address[from / kPageSlots];
  const DevicePtr<std::byte> to_page = cache.table.address[to / kPageSlots];
  const Element* source = from_page.as<Element>().address;
  Element* target = to_page.as<Element>().address;
  const Element* key = source + kv_key_index(dims, head, from, 0);
  Element* moved_key = target + kv_key_index(dims, head, to, 0);
  for (int at = 0; at < dims * kTileRows; at += kTileRows) moved_key[at] = key[at];
  for (int dim = 0; dim < dims; dim += kTileRows) {
    std::copy_n(source + kv_value_index(dims, head, from, dim), kTileRows,
                target + kv_value_index(dims, head, to, dim));
  }
  if (type != KvType::kQ8) return;
  for (const bool of_value : {false, true}) {
    to_page.as<float>().address[kv_scale_index(dims, heads, head, of_value, to)] =
        from_page.as<float>().address[kv_scale_index(dims, heads, head, of_value, from)];
  }
}

void route_row(const Routing& routing, const float* logits, std::span<Route> routes) {
  const auto sigmoid = [](float x) { return 1 / (1 + std::exp(-x)); };
  const auto rank = [&](int expert) {
    if (!routing.selection_bias) return logits[expert];
    return (routing.sigmoid ? sigmoid(logits[expert]) : logits[expert]) + routing.selection_bias.address[expert];
  };
  // An insertion sort of the best so far, whose weights hold their ranks.
  for (int expert = 0, count = 0; expert < routing.experts; ++expert) {
    const Route next{expert, rank(expert)};
    int place = count;
    for (; place > 0 && next.weight > routes[place - 1].weight; --place) {
      if (place < routing.active) routes[place] = routes[place - 1];
    }
    if (place < routing.active) routes[place] = next;
    count = std::min(count + 1, routing.active);
  }
  const float largest = logits[routes.front().expert];
  std::ranges::sort(routes, {}, &Route::expert);

  const auto score = [&](int expert) {
    return routing.sigmoid ? sigmoid(logits[expert]) : std::exp(logits[expert] - largest);
  };
  float total = 0;
  for (Route& route : routes) total += route.weight = score(route.expert);
  if (routing.sigmoid) {
    total = routing.renormalize ? total + 1e-6F : 1;
  } else if (!routing.renormalize) {
    total = 0;
    for (int expert = 0; expert < routing.experts; ++expert) total += score(expert);
  }
  for (Route& route : routes) {
    route.weight *= routing.scale / total * (routing.expert_scales ? routing.expert_scales.address[route.expert] : 1);
  }
}

size_t host_kv_page_bytes(const KvShape& shape) {
  if (shape.type == KvType::kF16) return 2 * kv_half_size(shape.head_dim) * shape.heads * sizeof(uint16_t);
  return kv_scale_index(shape.head_dim, shape.heads, shape.heads, false, 0) * sizeof(float);
}

size_t host_delta_state_bytes(const DeltaNetShape& shape) {
  return delta_head_size(shape.key_dim, shape.value_dim) * shape.value_heads * sizeof(float);
}

}  // namespace

DeviceInfo host_device(int threads) {
  DeviceInfo device;
  device.memory_bytes = available_memory();
  device.free_bytes = std::max<int64_t>(spare_memory(), 0);
  device.threads = threads;
  device.chunk_rows = kFewestChunkRows;  // Divides into whole batches of every kernel.
  device.kv_page_bytes = host_kv_page_bytes;
  device.delta_state_bytes = host_delta_state_bytes;
  return device;
}

Buffer HostBackend::allocate(size_t bytes) {
  if (make_room_) make_room_(bytes);
  return {allocator_.allocate(bytes), bytes};
}

void HostBackend::load(const File& file, const PackedEntry& entry, DevicePtr<std::byte> to) {
  read_checked(file, entry, to.address, pool_);
}

void HostBackend::write_bytes(std::span<const std::byte> bytes, DevicePtr<std::byte> to) {
  std::ranges::copy(bytes, to.address);
}

void HostBackend::embed(const Matrix& table, DevicePtr<const TokenId> tokens, int rows, float scale,
                        DevicePtr<float> out) {
  const size_t width = table.layout.cols;
  pool_.for_each(rows, [&](int row, int /*thread*/) {
    const std::span values(out.address + row * width, width);
    unpack_row(table.layout, table.tiles.address, tokens.address[row], values);
    for (size_t col = 0; col < width; ++col) {
      values[col] *= table.input_signs ? scale * table.input_signs.address[col] : scale;
    }
  });
}

void HostBackend::clear(DevicePtr<float> values, size_t count) { std::fill_n(values.address, count, 0.0F); }

void HostBackend::route(const Routing& routing) {
  constexpr int kRowsPerItem = 4;
  const size_t active = routing.active;
  pool_.for_each(ceil_div(routing.rows, kRowsPerItem), [&](int item, int /*thread*/) {
    for (int row = item * kRowsPerItem; row < std::min((item + 1) * kRowsPerItem, routing.rows); ++row) {
      route_row(routing, routing.logits.address + static_cast<size_t>(row) * routing.experts,
                {routing.routes.address + row * active, active});
    }
  });
}

int HostBackend::apply_resident_experts(const ExpertPass& pass, DevicePtr<const std::byte> first, int count) {
  clear(pass.out, static_cast<size_t>(pass.input.rows) * pass.layout.in.cols);
  used_experts_.assign(count, {});
  for (const Route& route : std::span(pass.routes.address, static_cast<size_t>(pass.input.rows) * pass.active)) {
    used_experts_[route.expert] = {route.expert, first + route.expert * pass.layout.bytes};
  }
  std::erase_if(used_experts_, [](const ExpertWeights& expert) { return !expert.start; });
  apply_experts(pass, used_experts_);
  return static_cast<int>(used_experts_.size());
}

void HostBackend::copy_rows(const Matrix& from, std::span<const RowMove> moves, DevicePtr<std::byte> to) {
  for (const RowMove& move : moves) copy_row(from.layout, from.tiles.address, move.from, to.address, move.to);
}

void HostBackend::copy(DevicePtr<const float> from, size_t count, DevicePtr<float> to) {
  std::copy_n(from.address, count, to.address);
}

void HostBackend::rope_cos_sin(DevicePtr<const float> frequencies, int pairs, DevicePtr<const RowPlace> places,
                               int rows, DevicePtr<float> cos_sin) {
  pool_.for_each(rows, [&](int row, int /*thread*/) {
    float* out = cos_sin.address + size_t{2} * pairs * row;
    for (int i = 0; i < pairs; ++i) {
      const float angle = static_cast<float>(places.address[row].position) * frequencies.address[i];
      out[i] = std::cos(angle);
      out[pairs + i] = std::sin(angle);
    }
  });
}

void HostBackend::compact_kv(const KvPages& cache, int base, std::span<const int> path) {
  const auto move = cache.shape.type == KvType::kF16 ? move_slot<uint16_t> : move_slot<int8_t>;
  pool_.for_each(cache.shape.heads, [&](int head, int /*thread*/) {
    for (int i = 0; i < std::ssize(path); ++i) {
      if (path[i] != i) move(cache, head, base + path[i], base + i);
    }
  });
}

void HostBackend::copy_kv_page(const KvShape& shape, DevicePtr<const std::byte> from, DevicePtr<std::byte> to) {
  std::copy_n(from.address, kv_page_bytes(shape), to.address);
}

}  // namespace coppice
