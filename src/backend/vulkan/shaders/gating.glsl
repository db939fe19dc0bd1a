// The end of a DeltaNet: each head is normalised and gated. A thread takes kGateRun dimensions, and a head's threads
// are neighbours. All of the workgroup calls it.
shared float run_squares[kThreads];

void gate_head(inout vec4 values[4], Address gates, Address norm, int first_dim, int dims, float scale, float epsilon) {
  precise vec4 squares = vec4(0);
  precise vec4 factors[4];
  [[unroll]] for (int i = 0; i < 4; ++i) {
    const vec4 gate = load_four(gates, first_dim + 4 * i, dims);
    factors[i] = load_four(norm, first_dim + 4 * i, dims) * gate * sigmoid(gate);
    values[i] *= scale;
    squares += values[i] * values[i];
  }
  precise float total = (squares.x + squares.y) + (squares.z + squares.w);
  run_squares[thread_index()] = total;
  barrier();
  if (first_dim >= dims) return;
  total = 0;
  const int first_thread = thread_index() - first_dim / kGateRun;
  for (int run = 0; run * kGateRun < dims; ++run) total += run_squares[first_thread + run];
  const float rms = rms_scale(total, dims, epsilon);
  [[unroll]] for (int i = 0; i < 4; ++i) {
    precise vec4 result = values[i] * rms * factors[i];
    values[i] = result;
  }
}
