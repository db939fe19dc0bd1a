#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// The gated delta rule. Each column of a head's state stays in the registers of a quad, which steps through a list of
// nodes: a prompt's, a commit's, or the branch of one of a tree's rows. So all three take the very same steps.
layout(local_size_x = 4 * kDeltaColumns) in;
layout(push_constant) uniform Arguments { DeltaArgs args; };
layout(constant_id = 0) const int kKeyQuads = 8;  // That each thread has.

const int kStagedNodes = kDeltaColumns / 2;

shared vec4 unit_vectors[kStagedNodes][2][4 * kKeyQuads + 1];  // Queries and keys. The gap spreads them over the banks.
shared float node_values[kStagedNodes][kDeltaColumns];
shared vec2 decays_and_betas[kStagedNodes];

int head;
int first_column;

float softplus(float x) {
  const float small = exp(-abs(x));
  // GLSL's logarithm is coarse near 1.
  const float s = small / (2.0 + small);
  const float t = s * s;
  return max(x, 0.0) +
         2.0 * s * (1.0 + t * (1.0 / 3 + t * (1.0 / 5 + t * (1.0 / 7 + t * (1.0 / 9 + t * (1.0 / 11 + t / 13))))));
}

// Two quads for each node: one for its query and one for its key. Each also takes half of its values.
void stage_node(int place, int node) {
  const int part = thread_index() / 4 % 2;
  const int key_width = args.key_heads * args.key_dim;
  const Address mixed = row_at(args.mixed, node, 2 * key_width + args.value_heads * args.value_dim);
  const int key_head = args.tiled != 0 ? head % args.key_heads : head / (args.value_heads / args.key_heads);
  const Address vector = after(mixed, 4 * (part * key_width + key_head * args.key_dim));
  const int column = 4 * (thread_index() % 8);
  const vec4 values =
      load_four(after(mixed, 4 * (2 * key_width + head * args.value_dim)), first_column + column, args.value_dim);
  const float alpha = Floats(args.alphas).at[node * args.value_heads + head] + Floats(args.alpha_bias).at[head];
  const float beta = Floats(args.betas).at[node * args.value_heads + head];
  const float decay = Floats(args.decay).at[head];
  vec4 own[kKeyQuads];
  vec4 squares = vec4(0);
  [[unroll]] for (int i = 0; i < kKeyQuads; ++i) {
    own[i] = load_four(vector, 16 * i + 4 * quad_lane(), args.key_dim);
    squares = fma(own[i], own[i], squares);
  }
  const float scale = inversesqrt(quad_sum(sum_of(squares)) + 1e-6);
  [[unroll]] for (int i = 0; i < kKeyQuads; ++i) unit_vectors[place][part][4 * i + quad_lane()] = own[i] * scale;
  [[unroll]] for (int i = 0; i < 4; ++i) node_values[place][column + i] = values[i];
  if (column == 0) decays_and_betas[place] = vec2(exp(decay * softplus(alpha)), sigmoid(beta));
}

void main() {
  const int thread = thread_index();
  head = int(gl_WorkGroupID.y);
  first_column = int(gl_WorkGroupID.x) * kDeltaColumns;
  const int column = first_column + thread / 4;
  const int first_quad =
      (head * int(gl_NumWorkGroups.x) + int(gl_WorkGroupID.x)) * kKeyQuads * 4 * kDeltaColumns + thread;
  vec4 state[kKeyQuads];
  [[unroll]] for (int i = 0; i < kKeyQuads; ++i) state[i] =
      FloatQuads(args.state).at[first_quad + i * 4 * kDeltaColumns];

  const uvec2 nodes = args.walk == kDeltaTree ? place_at(args.places, int(gl_WorkGroupID.z)).branch : args.path;
  const int count = args.walk == kDeltaPrompt ? args.rows : node_count(nodes);
  [[dont_unroll]] for (int first = 0; first < count; first += kStagedNodes) {
    const int staged = min(count - first, kStagedNodes);
    const int own = thread / 8;
    barrier();
    if (own < staged) stage_node(own, args.walk == kDeltaPrompt ? first + own : nth_node(nodes, first + own));
    barrier();
    [[dont_unroll]] for (int place = 0; place < staged; ++place) {
      const vec2 gates = decays_and_betas[place];
      vec4 keys[kKeyQuads];
      vec4 recalled = vec4(0);
      [[unroll]] for (int i = 0; i < kKeyQuads; ++i) {
        keys[i] = unit_vectors[place][1][4 * i + quad_lane()];
        state[i] *= gates.x;
        recalled = fma(state[i], keys[i], recalled);
      }
      const float update = gates.y * (node_values[place][thread / 4] - quad_sum(sum_of(recalled)));
      [[unroll]] for (int i = 0; i < kKeyQuads; ++i) state[i] = fma(keys[i], vec4(update), state[i]);
      if (args.walk == kDeltaPath || (args.walk == kDeltaTree && first + place + 1 < count)) continue;
      vec4 readings = vec4(0);
      [[unroll]] for (int i = 0; i < kKeyQuads; ++i) readings =
          fma(state[i], unit_vectors[place][0][4 * i + quad_lane()], readings);
      const float result = quad_sum(sum_of(readings));
      const int row = args.walk == kDeltaTree ? int(gl_WorkGroupID.z) : first + place;
      if (quad_lane() == 0 && column < args.value_dim) {
        Floats(row_at(args.results, row * args.value_heads + head, args.value_dim)).at[column] = result;
      }
    }
  }
  if (args.walk == kDeltaTree) return;
  [[unroll]] for (int i = 0; i < kKeyQuads; ++i) FloatQuads(args.next_state).at[first_quad + i * 4 * kDeltaColumns] =
      state[i];
}
