#include "plan/workload.h"

#include <algorithm>

#include "base/error.h"

namespace coppice {
namespace {

void raise_to(int& size, int other) { size = std::max(size, other); }

}  // namespace

void add_work(Workload& workload, const ModelSpec& spec) {
  Extents& extents = workload.extents;
  raise_to(workload.width, spec.width);
  raise_to(extents.columns, std::max(spec.width, 2 * spec.layer_embedding));
  for (const LayerSpec& layer : spec.layers) {
    if (const auto* attention = std::get_if<AttentionSpec>(&layer.mixer)) {
      raise_to(workload.heads, attention->heads);
      raise_to(extents.head_dim, attention->head_dim);
      raise_to(extents.columns, attention->heads * attention->head_dim);
    } else if (const auto* net = std::get_if<DeltaNetSpec>(&layer.mixer)) {
      raise_to(extents.delta_key_dim, net->shape.key_dim);
      raise_to(extents.delta_value_dim, net->shape.value_dim);
      raise_to(extents.columns, net->value_width());
    }
    raise_to(extents.columns, std::max(layer.dense.width, layer.routed.width));
    raise_to(extents.experts, layer.routed.experts);
    raise_to(extents.active_experts, layer.routed.active);
    raise_to(workload.expert_width, layer.routed.width);
  }
}

void add_work(Workload& workload, const DrafterSpec& spec) {
  add_work(workload, spec.stack);
  if (spec.weaver) add_work(workload, spec.weaver->stack);
  const int joined = spec.is_dflash() ? static_cast<int>(spec.tapped.size()) : 2;  // Rows that its first matrix takes.
  raise_to(workload.extents.columns, joined * spec.target_width());
}

void check_limits(const DeviceInfo& device, const Extents& extents) {
  const auto check = [&](int Extents::*size, const char* what) {
    if (extents.*size <= device.limits.*size) return;
    fail(ErrorKind::kUnsupported, "on the {}, {} can be at most {}, not {}", device.name, what, device.limits.*size,
         extents.*size);
  };
  check(&Extents::columns, "the columns of a matrix");
  check(&Extents::head_dim, "the width of an attention head");
  check(&Extents::delta_key_dim, "the width of a DeltaNet key");
  check(&Extents::delta_value_dim, "the width of a DeltaNet value");
  check(&Extents::experts, "a layer's experts");
  check(&Extents::active_experts, "the experts that a token uses");
}

}  // namespace coppice
