// What becomes of a product's sums. Activations are numbered as in backend/shapes.h.
vec4 gated_values(int activation, vec4 gate, vec4 up) {
  if (activation == 0) return gate * sigmoid(gate) * up;
  if (activation == 1) return gate * sigmoid(gate * (1.59576912 + 0.0713548163 * gate * gate)) * up;
  gate = min(gate, 7.0);
  return gate * sigmoid(1.702 * gate) * (clamp(up, -7.0, 7.0) + 1.0);
}

// `earlier` is what the row had there.
void store_results(Address row, int first, int outputs, vec4 values, float scale, float cap, bool accumulate,
                   vec4 earlier) {
  precise vec4 results = values * scale;
  if (cap != 0) results = (sigmoid(results * (2.0 / cap)) - 0.5) * (2.0 * cap);
  if (accumulate) results += earlier;
  store_four(row, first, outputs, results);
}
