// As format/rotation.h. A thread holds 16 neighbouring values, and its neighbour the other 16 of their run.
const float kHadamardScale = 0.17677669529663687;

// Not yet scaled.
void hadamard(inout vec4 values[4]) {
  [[unroll]] for (int i = 0; i < 4; ++i) {
    const vec4 v = values[i];
    const vec4 pairs = vec4(v.x + v.y, v.x - v.y, v.z + v.w, v.z - v.w);
    values[i] = vec4(pairs.xy + pairs.zw, pairs.xy - pairs.zw);
  }
  const vec4 halves[4] = {values[0] + values[1], values[0] - values[1], values[2] + values[3], values[2] - values[3]};
  values = vec4[4](halves[0] + halves[2], halves[1] + halves[3], halves[0] - halves[2], halves[1] - halves[3]);
  [[unroll]] for (int i = 0; i < 4; ++i) {
    const vec4 other = subgroupShuffleXor(values[i], 1);
    values[i] = (thread_index() & 1) == 0 ? values[i] + other : other - values[i];
  }
}

// Those of four columns, from that one of a block on.
vec4 rotation_factors(uvec2 signs, int col) {
  const uvec4 bits = uvec4((col < 32 ? signs.x : signs.y) >> (col & 31)) & uvec4(1, 2, 4, 8);
  return mix(vec4(kHadamardScale), vec4(-kHadamardScale), notEqual(bits, uvec4(0)));
}
