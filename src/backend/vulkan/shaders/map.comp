#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

const int kWorkgroup = kThreads;
#include "workgroup.glsl"

// A workgroup for each row. A thread reads only the columns that it writes.
layout(local_size_x = kThreads) in;
layout(push_constant) uniform Arguments { MapArgs args; };
layout(constant_id = 0) const bool kStandardized = false;
layout(constant_id = 1) const bool kScaled = false;
layout(constant_id = 2) const int kCurve = 0;  // As Curve.
layout(constant_id = 3) const bool kHasFactors = false;

// The normal distribution's tail is by formula 7.1.26 of Abramowitz and Stegun, which is good to 1e-7.
vec4 exact_gelu(vec4 x) {
  const vec4 t = 1.0 / (1.0 + 0.231641888 * abs(x));
  const vec4 series = 0.127414796 + t * (-0.142248368 + t * (0.7107068705 + t * (-0.7265760135 + t * 0.5307027145)));
  return max(x, 0.0) - abs(x) * t * series * exp(max(-0.5 * x * x, -80.0));
}

void main() {
  const int row = int(gl_WorkGroupID.x);
  const Address values = row_at(args.values, row, args.width);
  float mean = 0;
  float scale = 1;
  if (kStandardized) {
    vec4 sums = vec4(0);
    for (int start = 0; start < args.width; start += 4 * kThreads)
      sums += load_four(values, start + 4 * thread_index(), args.width);
    mean = workgroup_sum(sum_of(sums)) / float(args.width);
    vec4 squares = vec4(0);
    for (int start = 0; start < args.width; start += 4 * kThreads) {
      const int first = start + 4 * thread_index();
      const bvec4 is_inside = lessThan(first + ivec4(0, 1, 2, 3), ivec4(args.width));
      const vec4 gaps = mix(vec4(0), load_four(values, first, args.width) - mean, is_inside);
      squares = fma(gaps, gaps, squares);
    }
    scale = rms_scale(workgroup_sum(sum_of(squares)), args.width, args.epsilon);
  }
  for (int first = 4 * thread_index(); first < args.width; first += 4 * kThreads) {
    vec4 x = (load_four(values, first, args.width) - mean) * scale;
    if (kScaled) x = fma(x, load_four(args.scales, first, args.width), load_four(args.shifts, first, args.width));
    x = clamp(x, args.low, args.high);
    if (kCurve == 1) x *= sigmoid(x * (1.59576912 + 0.0713548163 * x * x));
    if (kCurve == 2) x = exact_gelu(x);
    if (kHasFactors) x *= load_four(row_at(args.factors, row, args.width), first, args.width);
    store_four(row_at(args.results, row, args.width), first, args.width, x);
  }
}
