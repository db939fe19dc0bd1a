// Sums and maxima over a whole workgroup of kWorkgroup threads, all of which call them and get the result.
shared float quad_results[kWorkgroup / 4];

void share_among_quads(float value) {
  barrier();
  if (quad_lane() == 0) quad_results[thread_index() / 4] = value;
  barrier();
}

float workgroup_sum(float value) {
  share_among_quads(quad_sum(value));
  float sum = 0;
  [[unroll]] for (int i = 0; i < kWorkgroup / 16; ++i) sum += quad_results[4 * i + quad_lane()];
  return quad_sum(sum);
}

float workgroup_max(float value) {
  share_among_quads(quad_max(value));
  [[unroll]] for (int i = 0; i < kWorkgroup / 16; ++i) value = max(value, quad_results[4 * i + quad_lane()]);
  return quad_max(value);
}

float row_rms_scale(Address row, int width, float epsilon) {
  vec4 squares = vec4(0);
  for (int first = 0; first < width; first += 16 * kWorkgroup) {
    [[unroll]] for (int i = 0; i < 4; ++i) {
      const vec4 values = load_four(row, first + 4 * (i * kWorkgroup + thread_index()), width);
      squares = fma(values, values, squares);
    }
  }
  return rms_scale(workgroup_sum(sum_of(squares)), width, epsilon);
}
