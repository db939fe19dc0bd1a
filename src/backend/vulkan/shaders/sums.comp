#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

const int kWorkgroup = kThreads;
#include "workgroup.glsl"

// A workgroup for each row. A thread has the same columns in each sum, so it reads only results that are its own.
layout(local_size_x = kThreads) in;
layout(push_constant) uniform Arguments { SumsArgs args; };
layout(constant_id = 0) const int kCount = 1;
layout(constant_id = 1) const int kNormed = 0;  // These two have a bit for each sum.
layout(constant_id = 2) const int kAccumulated = 0;
layout(constant_id = 3) const int kQuads = 1;        // That a thread holds at once.
layout(constant_id = 4) const bool kIsLong = false;  // Rows are longer than those. There is then only one sum.

bool has(int flags, int sum) { return (flags >> sum & 1) != 0; }

void main() {
  const int row = int(gl_WorkGroupID.x);
  const float share = optional_float(args.shares, row, args.values[0], 0);
  const float out_scale = optional_float(args.out_scale, 0, args.values[0], 1);
  float rms = 1;
  if (kIsLong && kNormed != 0) rms = row_rms_scale(row_at(args.values[0], row, args.width), args.width, args.epsilon);
  for (int start = 0; start < (kIsLong ? args.width : 1); start += 4 * kQuads * kThreads) {
    const int first = start + 4 * thread_index();
    vec4 norms[kMostSums * kQuads];
    [[unroll]] for (int i = 0; i < kCount * kQuads; ++i) {
      if (has(kNormed, i / kQuads))
        norms[i] = load_four(args.norms[i / kQuads], first + i % kQuads * 4 * kThreads, args.width);
    }
    [[unroll]] for (int sum = 0; sum < kCount; ++sum) {
      const Address results = row_at(args.results[sum], row, args.width + args.out_gap);
      vec4 values[kQuads];
      vec4 earlier[kQuads];
      vec4 squares = vec4(0);
      [[unroll]] for (int i = 0; i < kQuads; ++i) {
        values[i] = load_four(row_at(args.values[sum], row, args.width), first + 4 * kThreads * i, args.width);
        if (has(kAccumulated, sum)) earlier[i] = load_four(results, first + 4 * kThreads * i, args.width);
        squares = fma(values[i], values[i], squares);
      }
      if (!kIsLong && has(kNormed, sum)) rms = rms_scale(workgroup_sum(sum_of(squares)), args.width, args.epsilon);
      const float scale = args.scales[sum] * (sum == args.shared_sum ? sigmoid(share) : 1.0);
      [[unroll]] for (int i = 0; i < kQuads; ++i) {
        precise vec4 total = values[i] * scale;
        if (has(kNormed, sum)) total = total * rms * norms[sum * kQuads + i];
        if (has(kAccumulated, sum)) total += earlier[i];
        if (sum + 1 == kCount) total *= out_scale;
        store_four(results, first + 4 * kThreads * i, args.width, total);
      }
    }
  }
}
