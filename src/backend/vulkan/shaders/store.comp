#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

const int kWorkgroup = kStoreThreads;
#include "kv_pages.glsl"
#include "workgroup.glsl"

// Normalises and turns heads, and stores the keys and values. A workgroup for each head of each row's keys, values and
// queries, and a thread for each four dimensions of every 256.
layout(local_size_x = kStoreThreads) in;
layout(push_constant) uniform Arguments { StoreArgs args; };

const int kRounds = (kDims + 4 * kStoreThreads - 1) / (4 * kStoreThreads);

shared float head_values[kDims];

// To the nearest f16, since packHalf2x16 may round either way.
uvec2 packed_halves(vec4 values) {
  values = clamp(values, -65504.0, 65504.0);
  const uvec4 bits = floatBitsToUint(values);
  const vec4 normal = uintBitsToFloat((bits + 0xFFF + (bits >> 13 & 1)) & ~0x1FFFu);
  values = mix(normal, roundEven(values * 16777216.0) / 16777216.0, lessThan(abs(values), vec4(1.0 / 16384)));
  return uvec2(packHalf2x16(values.xy), packHalf2x16(values.zw));
}

int first_dim(int round) { return 4 * (round * kStoreThreads + thread_index()); }

void main() {
  const int row = int(gl_WorkGroupID.x);
  const int head = args.first_head + int(gl_WorkGroupID.y);
  const int query = head - 2 * args.kv_heads;
  const bool is_value = query < 0 && head >= args.kv_heads;
  const Address norm = query >= 0 ? args.query_norm : is_value ? Address(0) : args.key_norm;
  const Address source =
      query >= 0 ? row_at(args.queries, row * args.heads + query, args.query_stride)
                 : row_at(is_value ? args.values : args.keys, row * args.kv_heads + head % args.kv_heads, args.dims);
  const int slot = place_at(args.places, row).slot;
  const Address page = query < 0 ? page_of(args.table, slot) : Address(0);

  vec4 values[kRounds];
  vec4 weights[kRounds];
  float squares = 0;
  [[unroll]] for (int i = 0; i < kRounds; ++i) {
    values[i] = load_four(source, first_dim(i), args.dims);
    weights[i] = load_four(is_set(norm) ? norm : source, first_dim(i), args.dims);
    squares += dot(values[i], values[i]);
  }
  if (is_set(norm) || (is_value && args.value_norm != 0)) {
    const float rms = rms_scale(workgroup_sum(squares), args.dims, args.epsilon);
    [[unroll]] for (int i = 0; i < kRounds; ++i) {
      values[i] = values[i] * rms * (is_set(norm) ? weights[i] : vec4(1));
    }
  }
  if (!is_value && args.pairs > 0) {
    [[unroll]] for (int i = 0; i < 4 * kRounds; ++i) {
      if (first_dim(i / 4) < kDims) head_values[first_dim(i / 4) + i % 4] = values[i / 4][i % 4];
    }
    barrier();
    Floats cos_sin = Floats(row_at(args.cos_sin, row, 2 * args.pairs));
    [[unroll]] for (int i = 0; i < 4 * kRounds; ++i) {
      const int dim = min(first_dim(i / 4) + i % 4, 2 * args.pairs - 1);
      const int pair = dim < args.pairs ? dim : dim - args.pairs;
      const float other = dim < args.pairs ? -head_values[dim + args.pairs] : head_values[pair];
      precise float turned = values[i / 4][i % 4] * cos_sin.at[pair] + other * cos_sin.at[args.pairs + pair];
      if (first_dim(i / 4) + i % 4 == dim) values[i / 4][i % 4] = turned;
    }
  }

  float largest = 1e-30;
  if (kInt8 && query < 0) {
    [[unroll]] for (int i = 0; i < kRounds; ++i) largest = max(largest, max_of(abs(values[i])));
    largest = workgroup_max(largest);
    if (thread_index() == 0) scale_in(page, args.kv_heads, head, slot).at[0] = largest / 127.0;
  }
  [[unroll]] for (int i = 0; i < kRounds; ++i) {
    const int quad = first_dim(i) / 4;
    if (4 * quad >= kDims) continue;
    if (query >= 0) {
      FloatQuads(row_at(args.turned_queries, row * args.heads + query, kDims)).at[quad] = values[i];
    } else if (kInt8) {
      Words(vector_in(page, head, slot)).at[quad] = packed_bytes(roundEven(values[i] * (127.0 / largest)));
    } else {
      WordPairs(vector_in(page, head, slot)).at[quad] = packed_halves(values[i]);
    }
  }
}
