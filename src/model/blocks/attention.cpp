#include "model/blocks/attention.h"

#include <cmath>

#include "model/blocks/kv_cache.h"

namespace coppice {
namespace {

// Of a layer that attends to another's KV.
class NoMixerState final : public MixerState {
 public:
  void keep_prompt(int /*length*/) override {}
  bool can_truncate(int /*length*/) const override { return true; }
  void truncate(int /*length*/) override {}
  void list_pages(int /*length*/, StatePages& /*pages*/) override {}
  std::unique_ptr<MixerState> snapshot() const override { return std::make_unique<NoMixerState>(); }
};

}  // namespace

AttentionMixer::AttentionMixer(const BlockParts& parts, const AttentionSpec& spec)
    : Mixer(parts),
      spec_(spec),
      shape_{spec.kv_heads, spec.head_dim, parts.kv_type},
      query_(parts.matrix("mixer.query", spec.heads * spec.head_dim * (spec.gated ? 2 : 1), model_.width, spec.bias)),
      key_(has_own_kv() ? parts.matrix("mixer.key", spec.kv_heads * spec.head_dim, model_.width, spec.bias) : Matrix{}),
      value_(spec.key_is_value || !has_own_kv()
                 ? Matrix{}
                 : parts.matrix("mixer.value", key_.layout.rows, model_.width, spec.bias)),
      query_norm_(parts.vector("mixer.query_norm", spec.head_dim, spec.head_norms)),
      key_norm_(parts.vector("mixer.key_norm", spec.head_dim, spec.head_norms && has_own_kv())),
      sinks_(parts.vector("mixer.sinks", spec.heads, spec.sinks)),
      out_(parts.matrix("mixer.out", model_.width, spec.heads * spec.head_dim, spec.out_bias)),
      clips_(parts.clips({"mixer.query", "mixer.key", "mixer.value", "mixer.out"})) {}

std::unique_ptr<MixerState> AttentionMixer::new_state() const {
  if (!has_own_kv()) return std::make_unique<NoMixerState>();
  return std::make_unique<KvCache>(backend_, pages_, shape_, spec_.window);
}

size_t AttentionMixer::state_bytes(const DeviceInfo& device, const AttentionSpec& spec, KvType type, int tokens) {
  if (!spec.has_own_kv()) return 0;
  // Until a prompt is through, the window before it is held as well as the one after.
  const int held = spec.window == 0 ? tokens : std::min(tokens, 2 * (spec.window + kPageSlots) + device.chunk_rows);
  return device.kv_page_bytes({spec.kv_heads, spec.head_dim, type}) * ceil_div(held, kPageSlots);
}

void AttentionMixer::forward(const Chunk& chunk, Activations& scratch) const {
  const auto mixed = scratch.mixed.reserve(backend_, static_cast<size_t>(chunk.rows) * out_.layout.cols);
  attend(chunk, input(chunk, scratch), scratch, mixed);
  if (clips_.empty()) return add_result(chunk, out_, mixed, scratch.projected);
  const Projection projection = output_projection(chunk, out_, scratch.projected);
  clips_.back().project(backend_, {mixed, chunk.rows}, projection, scratch.clamped);
  finish_output(chunk, projection);
}

void AttentionMixer::store(const Chunk& chunk, Activations& scratch, bool normalized) const {
  attend(chunk, normalized ? Input{chunk.residual, chunk.rows} : input(chunk, scratch), scratch, {});
}

// Neighbouring rows nearly always lie in one period, and are then scaled together.
void AttentionMixer::grow_queries(const Chunk& chunk, DevicePtr<float> queries) const {
  const int width = query_.layout.rows;
  const auto period_of = [&](int row) { return chunk.host_places[row].position / spec_.growth_period; };
  for (int first = 0, end = 0; first < chunk.rows; first = end) {
    const int period = period_of(first);
    while (end < chunk.rows && period_of(end) == period) ++end;
    if (period == 0) continue;
    const auto rows = queries + static_cast<size_t>(first) * width;
    const float scale = 1 + spec_.query_growth * std::log1p(static_cast<float>(period));
    backend_.sum_rows({{rows, end - first}, width, rows, false, scale});
  }
}

void AttentionMixer::attend(const Chunk& chunk, const Input& rows, Activations& scratch, DevicePtr<float> mixed) const {
  const size_t query_width = mixed ? query_.layout.rows : 0;
  const size_t kv_width = static_cast<size_t>(spec_.kv_heads) * spec_.head_dim;
  const size_t mixed_width = mixed ? out_.layout.cols : 0;
  const auto queries = scratch.projected.reserve(backend_, chunk.rows * query_width);
  SharedKv* shared = chunk.shared_kv;
  const auto place = [&](GrowingArray<float> SharedKv::*kept, GrowingArray<float>& spare) {
    if (shared != nullptr) return (shared->*kept).data() + chunk.first_row * kv_width;
    return spare.reserve(backend_, chunk.rows * kv_width);
  };
  const auto keys = place(&SharedKv::keys, scratch.keys);
  const auto values = spec_.key_is_value ? keys : place(&SharedKv::values, scratch.values);
  if (shared != nullptr && has_own_kv()) shared->key_norm = key_norm_;

  const std::array projections{Projection{&query_, queries}, Projection{&key_, keys}, Projection{&value_, values}};
  const size_t first = mixed ? 0 : 1;
  const size_t end = !has_own_kv() || chunk.is_stored ? 1 : spec_.key_is_value ? 2 : 3;
  if (clips_.empty()) backend_.project(rows, std::span(projections).first(end).subspan(first));
  for (size_t i = first; i < end && !clips_.empty(); ++i)
    clips_[i].project(backend_, rows, projections.at(i), scratch.clamped);
  if (mixed && spec_.query_growth != 0) grow_queries(chunk, queries);
  const int pairs = static_cast<int>(model_.ropes[spec_.rope].size());
  const bool cross = spec_.cross;
  const bool only_reads = cross || chunk.is_stored;
  const int window = cross && spec_.window > 0 ? spec_.window - 1 : spec_.window;  // The row's own place holds no key.
  for (const Segment& segment : chunk.segments) {
    auto& cache = static_cast<KvCache&>(*segment.state);
    const size_t row = segment.first_row;
    const auto places = chunk.host_places.subspan(row, segment.rows);
    int ahead = 0;
    for (const RowPlace& own : places) ahead = std::max(ahead, own.shared - own.slot - 1);
    backend_.attend(
        {.rows = segment.rows,
         .slots = cross ? segment.length : std::max(segment.end_slot(), places.back().shared),
         .heads = mixed ? spec_.heads : 0,
         .scale = spec_.scale,
         .rope_pairs = pairs,
         .places = chunk.places + row,
         .cos_sin = chunk.cos_sin[spec_.rope] + row * 2 * pairs,
         .queries = queries + row * query_width,
         .keys = only_reads ? DevicePtr<float>{} : keys + row * kv_width,
         .values = only_reads ? DevicePtr<float>{} : values + row * kv_width,
         .cache = only_reads ? cache.pages() : cache.reserve(segment.length + segment.first_node, segment.end_slot()),
         .out = mixed + row * mixed_width,
         .window = window,
         .ahead = ahead,
         .gated = spec_.gated,
         .query_norm = query_norm_,
         .key_norm = shared != nullptr ? shared->key_norm : key_norm_,
         .value_norm = spec_.value_norm,
         .epsilon = model_.norm_epsilon,
         .sinks = sinks_});
    // Pages that later layers will read stay until the pass ends.
    if (segment.is_prompt && shared == nullptr && mixed) cache.drop_passed(segment.length, segment.end_slot());
  }
}

}  // namespace coppice
