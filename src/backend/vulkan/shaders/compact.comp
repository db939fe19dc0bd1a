#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "kv_pages.glsl"

// A workgroup for each head of the keys and values, and a thread for each 16 bytes.
layout(local_size_x = kStoreThreads) in;
layout(push_constant) uniform Arguments { CompactArgs args; };

void main() {
  const int head = int(gl_WorkGroupID.x);
  const int thread = thread_index();
  if (16 * thread >= kVectorBytes) return;
  int to = args.base;
  for (uvec2 path = args.path; is_set(path); path = without_lowest(path), ++to) {
    const int from = args.base + lowest_node(path);
    if (from == to) continue;
    const Address source = page_of(args.table, from);
    const Address target = page_of(args.table, to);
    WordQuads(vector_in(target, head, to)).at[thread] = WordQuads(vector_in(source, head, from)).at[thread];
    if (kInt8 && thread == 0)
      scale_in(target, args.kv_heads, head, to).at[0] = scale_in(source, args.kv_heads, head, from).at[0];
  }
}
