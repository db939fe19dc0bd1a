// A row's keys are taken in spans of positions, counted from the start of the text. Each span has a softmax of its own,
// and spans are folded together in order. So a row's result is the same whether one workgroup takes them all or not.
layout(push_constant) uniform Arguments { AttendArgs args; };

// A fold is the largest score so far, and the sum of the weights against that.
const vec2 kEmptyFold = vec2(-1e30, 0);

// The first position that a row sees, and one past its last.
ivec2 sight_of(Place place) {
  const int end = place.common_slots + node_count(place.branch);
  const int past_own = end == place.common_slots ? place.slot + 1 : end;
  return ivec2(args.window > 0 ? max(past_own - args.window, 0) : 0, end);
}

float folded(float sum, float span_sum, vec2 factors) {
  precise float result = sum * factors.x + span_sum * factors.y;
  return result;
}

// Takes in a span. Returns what to multiply the sums so far by, and what the span's.
vec2 add_fold(inout vec2 fold, vec2 span) {
  if (span.y == 0) return vec2(1, 0);
  precise float gap = fold.x - span.x;
  const float lesser = exp(-abs(gap));
  const vec2 factors = gap > 0 ? vec2(1, lesser) : vec2(lesser, 1);
  fold = vec2(max(fold.x, span.x), folded(fold.y, span.y, factors));
  return factors;
}

Floats partial_at(int row_head, int span) {
  return Floats(row_at(args.partials, row_head * args.spans + span, kDims + kFoldRoom));
}

void store_result(int row_head, int dim, float sum, vec2 fold) {
  if (dim >= args.dims) return;
  precise float total = fold.y;
  if (is_set(args.sinks)) total += held_exp(Floats(args.sinks).at[row_head % args.heads] - fold.x);
  precise float result = sum / total;
  if (is_set(args.gates)) result *= sigmoid(Floats(row_at(args.gates, row_head, 2 * args.dims)).at[dim]);
  Floats(row_at(args.results, row_head, args.dims)).at[dim] = result;
}
