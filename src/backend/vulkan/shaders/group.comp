#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// Sorts routes into groups by expert, in one workgroup. Which group a route lands in is left to chance, and changes no
// result. Groups that are not needed are left empty.
layout(local_size_x = kThreads) in;
layout(push_constant) uniform Arguments { GroupArgs args; };

shared int places[kMostExperts];  // First each expert's count of routes, and then its next place among the groups'.
shared int groups_used;

int expert_of(int route) { return int(Words(args.routes).at[2 * route]); }

void start_group(int group, Address start, int count) {
  WordQuads(row_at(args.groups, group, group_words(args.group_size))).at[0] = uvec4(start, count, 0);
}

void main() {
  const int thread = thread_index();
  const int size = args.group_size;
  for (int expert = thread; expert < args.experts.count; expert += kThreads) places[expert] = 0;
  if (thread == 0) groups_used = 0;
  barrier();
  for (int route = thread; route < args.route_count; route += kThreads) {
    if (is_set(expert_start(args.experts, expert_of(route)))) atomicAdd(places[expert_of(route)], 1);
  }
  barrier();
  for (int expert = thread; expert < args.experts.count; expert += kThreads) {
    const int count = places[expert];
    const int first = atomicAdd(groups_used, (count + size - 1) / size);
    for (int i = 0; i * size < count; ++i)
      start_group(first + i, expert_start(args.experts, expert), min(size, count - i * size));
    places[expert] = first * size;
  }
  barrier();
  for (int group = groups_used + thread; group < args.group_count; group += kThreads) start_group(group, Address(0), 0);
  for (int route = thread; route < args.route_count; route += kThreads) {
    if (!is_set(expert_start(args.experts, expert_of(route)))) continue;
    const int place = atomicAdd(places[expert_of(route)], 1);
    Words(args.groups).at[place / size * group_words(size) + 4 + place % size] = route;
  }
}
