// What all shaders share. The only subgroup operation is a shuffle within a quad, four neighbouring threads, so any
// subgroup size will do and every sum has the order that is written here.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_shader_subgroup_shuffle : require

// SignedZeroInfNanPreserve for f32, which on Metal also turns fast math off.
spirv_execution_mode(extensions = ["SPV_KHR_float_controls"], capabilities = [4466], 4461, 32);

#define Address uvec2
#include "arguments.h"

layout(buffer_reference, std430, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(buffer_reference, std430, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, std430, buffer_reference_align = 8) buffer WordPairs { uvec2 at[]; };
layout(buffer_reference, std430, buffer_reference_align = 16) buffer WordQuads { uvec4 at[]; };
layout(buffer_reference, std430, buffer_reference_align = 16) buffer FloatQuads { vec4 at[]; };

const int kTileRows = 16;
const int kBlockCols = 64;
const int kPageSlots = 64;

int thread_index() { return int(gl_LocalInvocationID.x); }
int quad_lane() { return thread_index() & 3; }

bool is_set(Address address) { return (address.x | address.y) != 0; }

Address after(Address address, uint bytes) {
  const uint low = address.x + bytes;
  return Address(low, address.y + uint(low < bytes));
}

// The start of one of many things of that size.
Address nth(Address first, int index, int bytes) {
  uint high;
  uint low;
  umulExtended(uint(index), uint(bytes), high, low);
  return after(Address(first.x, first.y + high), low);
}

Address row_at(Address first, int row, int floats) { return nth(first, row, 4 * floats); }

// Lavapipe may make a load that no thread reaches, if all would have the same address. So with no array this reads
// `readable`, which is any that is there.
float optional_float(Address array, int index, Address readable, float otherwise) {
  const float value = Floats(is_set(array) ? row_at(array, index, 1) : readable).at[0];
  return is_set(array) ? value : otherwise;
}

// Every row that is read in fours starts at a multiple of 16 bytes and has a multiple of four floats. Loads then need
// no branch, so that many can be under way at once.
layout(constant_id = 12) const bool kAligned = false;

// Four of a row's `count` floats, from a multiple of four. Zeros beyond its end.
vec4 load_four(Address row, int first, int count) {
  vec4 values;
  if (kAligned) {
    values = FloatQuads(row).at[min(first, count - 4) >> 2];
  } else {
    [[unroll]] for (int i = 0; i < 4; ++i) values[i] = Floats(row).at[min(first + i, count - 1)];
  }
  return mix(vec4(0), values, lessThan(kAligned ? ivec4(first) : first + ivec4(0, 1, 2, 3), ivec4(count)));
}

void store_four(Address row, int first, int count, vec4 values) {
  if (kAligned) {
    if (first < count) FloatQuads(row).at[first >> 2] = values;
    return;
  }
  [[unroll]] for (int i = 0; i < 4; ++i) {
    if (first + i < count) Floats(row).at[first + i] = values[i];
  }
}

// Null for one that is left out.
Address expert_start(ExpertPlaces experts, int expert) {
  if (!is_set(experts.table)) return nth(experts.first, expert, experts.stride);
  const Address start = WordPairs(experts.table).at[min(expert, experts.count - 1)];
  return expert < experts.count ? start : Address(0);
}

vec4 byte_values(uint word) { return vec4(ivec4(uvec4(word) << uvec4(24, 16, 8, 0)) >> 24); }

uint packed_bytes(vec4 codes) {
  const uvec4 bytes = (uvec4(ivec4(codes)) & 0xFF) << uvec4(0, 8, 16, 24);
  return bytes.x | bytes.y | bytes.z | bytes.w;
}

float quad_sum(float value) {
  value += subgroupShuffleXor(value, 1);
  return value + subgroupShuffleXor(value, 2);
}

float quad_max(float value) {
  value = max(value, subgroupShuffleXor(value, 1));
  return max(value, subgroupShuffleXor(value, 2));
}

vec4 half_values(uvec2 words) { return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y)); }
float sum_of(vec4 values) { return (values.x + values.y) + (values.z + values.w); }
float max_of(vec4 values) { return max(max(values.x, values.y), max(values.z, values.w)); }

// The limit keeps the result finite.
float held_exp(float x) { return exp(min(x, 80.0)); }
float sigmoid(float x) { return 1.0 / (1.0 + held_exp(-x)); }
vec4 sigmoid(vec4 x) { return 1.0 / (1.0 + exp(min(-x, 80.0))); }
float rms_scale(float squares, int count, float epsilon) { return inversesqrt(squares / float(count) + epsilon); }

// Sets of a tree's nodes, a bit each.
int node_count(uvec2 nodes) { return bitCount(nodes.x) + bitCount(nodes.y); }
int lowest_node(uvec2 nodes) { return nodes.x != 0 ? findLSB(nodes.x) : 32 + findLSB(nodes.y); }
uvec2 without_lowest(uvec2 nodes) {
  return nodes.x != 0 ? uvec2(nodes.x & (nodes.x - 1), nodes.y) : uvec2(0, nodes.y & (nodes.y - 1));
}
int nth_node(uvec2 nodes, int index) {
  for (; index > 0; --index) nodes = without_lowest(nodes);
  return lowest_node(nodes);
}

// As RowPlace.
struct Place {
  int position;
  int slot;
  int common_slots;
  uvec2 branch;
};

Place place_at(Address places, int row) {
  WordPairs words = WordPairs(places);
  const uvec2 first = words.at[3 * row];
  return Place(int(first.x), int(first.y), int(words.at[3 * row + 1].x), words.at[3 * row + 2]);
}
