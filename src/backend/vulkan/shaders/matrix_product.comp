#version 460
#pragma use_vulkan_memory_model
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#extension GL_NV_cooperative_matrix : require
#extension GL_NV_integer_cooperative_matrix : require
#include "common.glsl"
#include "companies.glsl"

// A prompt's products on cooperative matrices, with the very sums of product.glsl. A workgroup takes kWideRows rows
// and eight tiles, and stages a block of both at a time as signed bytes. A subgroup takes half of the rows, and as many
// outputs as it has threads. matrices.h says why this is in NVIDIA's dialect.
layout(local_size_x = kThreads) in;
layout(constant_id = 8) const int kM = 16;  // The device multiplies M rows of K bytes by N outputs.
layout(constant_id = 9) const int kN = 16;
layout(constant_id = 10) const int kK = 32;
layout(constant_id = 11) const int kLanes = 32;

#define Inputs icoopmatNV<8, gl_ScopeSubgroup, kM, kK>
#define Weights icoopmatNV<8, gl_ScopeSubgroup, kK, kN>
// Floats are held in these too, as bits, since only matrices of one type are sure to share out their elements alike.
#define Sums icoopmatNV<32, gl_ScopeSubgroup, kM, kN>

const int kOutputs = kWideTiles * kTileRows;
const int kOwnRows = kWideRows / 2;
const int kRowParts = kOwnRows / kM;
const int kOutputParts = kLanes / kN;
const int kElements = kM * kN / kLanes;
// A group that is shorter than K is staged with zeros in the place of its neighbour.
const int kStagedGroup = kGroupCols > kK ? kGroupCols : kK;
// Five bits less a zero point in eighths do not fit a byte, so they are staged as two halves.
const int kHalves = kScales == kZeroPointScales && kBits == 5 ? 2 : 1;
const int kUnit = kScales == kZeroPointScales ? 8 : 1;  // Zero points are in eighths.

// Offsets and strides in `staged`. The gaps spread the rows over the banks. The sums use it all again at the end.
const int kInputStride = kBlockCols / 8 + 2;
const int kWeightStride = kHalves * kGroups * kStagedGroup / 8 + 2;
const int kWeightsAt = kWideRows * kInputStride;
const int kScalesAt = kWeightsAt + kOutputs * kWeightStride;
const int kInputScalesAt = kScalesAt + kGroups * kOutputs / 2;
const int kSumStride = kOutputs / 2 + 2;
const int kStagedEnd = kInputScalesAt + kWideRows / 2;
shared uvec2 staged[kStagedEnd > kOwnRows* kSumStride ? kStagedEnd : kOwnRows* kSumStride];

// Each thread stages an eighth of a block for four outputs, and a quarter of one for a row.
struct Fetched {
  Stored codes;
  Stored group;
  uvec4 inputs;
  uint input_scale;
};

Address own_tile;
Address own_row;
int own_eighth() { return thread_index() / 4 % 8; }

Fetched fetch(int block) {
  const Address weights = block_at(own_tile, block);
  return Fetched(load_codes(weights, quad_lane(), own_eighth()),
                 load_group(weights, quad_lane(), 8 * own_eighth() / kGroupCols),
                 WordQuads(own_row).at[5 * block + quad_lane()], Words(own_row).at[20 * block + 16]);
}

void stage(Fetched fetched) {
  const int row = thread_index() / 4;
  staged[row * kInputStride + 2 * quad_lane()] = fetched.inputs.xy;
  staged[row * kInputStride + 2 * quad_lane() + 1] = fetched.inputs.zw;
  if (quad_lane() == 0) staged[kInputScalesAt + row / 2][row % 2] = fetched.input_scale;

  const int eighth = own_eighth();
  const int index = 8 * eighth / kGroupCols;
  const int first_output = thread_index() / 32 * kTileRows + 4 * quad_lane();
  const Group group = decode_group(fetched.group, index);
  uvec4 first;
  uvec4 second;
  decode_levels(fetched.codes, eighth, first, second);
  const uvec4 zeros =
      kScales == kZeroPointScales ? bitfieldExtract(fetched.group.first, 16 * index + 8, 8) : uvec4(kCentre);
  const int at =
      kWeightsAt + first_output * kWeightStride + index * kHalves * (kStagedGroup / 8) + eighth % (kStagedGroup / 8);
  [[unroll]] for (int part = 0; part < kHalves; ++part) {
    const uvec4 raise = (128 - (zeros + part) / kHalves) * 0x01010101;
    const uvec4 low = (first * (kUnit / kHalves) + raise) ^ 0x80808080u;
    const uvec4 high = (second * (kUnit / kHalves) + raise) ^ 0x80808080u;
    [[unroll]] for (int i = 0; i < 4; ++i) staged[at + part * (kStagedGroup / 8) + i * kWeightStride] =
        uvec2(low[i], high[i]);
  }
  if (8 * eighth % kGroupCols != 0) return;
  const uvec4 scales = floatBitsToUint(group.scale * (1.0 / kUnit));
  staged[kScalesAt + (index * kOutputs + first_output) / 2] = scales.xy;
  staged[kScalesAt + (index * kOutputs + first_output) / 2 + 1] = scales.zw;
}

float sums[kRowParts * kOutputParts * kElements];
float totals[kRowParts * kOutputParts * kElements];

void add_block(int first_row, int first_output) {
  const int steps = kStagedGroup / kK;
  [[unroll]] for (int group = 0; group < kGroups; ++group) {
    [[unroll]] for (int i = 0; i < kRowParts; ++i) {
      const int row = first_row + i * kM;
      Sums input_scales;
      coopMatLoadNV(input_scales, staged, kInputScalesAt + row / 2, 0, true);
      [[unroll]] for (int j = 0; j < kOutputParts; ++j) {
        const int output_index = first_output + j * kN;
        Sums exact = Sums(0);
        [[unroll]] for (int step = 0; step < kHalves * steps; ++step) {
          Inputs inputs;
          Weights weights;
          coopMatLoadNV(inputs, staged, row * kInputStride + (group * kGroupCols / kK + step % steps) * (kK / 8),
                        kInputStride, false);
          coopMatLoadNV(weights, staged,
                        kWeightsAt + output_index * kWeightStride + (group * kHalves * steps + step) * (kK / 8),
                        kWeightStride, true);
          exact = coopMatMulAddNV(inputs, weights, exact);
        }
        Sums scales;
        coopMatLoadNV(scales, staged, kScalesAt + (group * kOutputs + output_index) / 2, 0, false);
        [[unroll]] for (int e = 0; e < kElements; ++e) {
          const int at = (i * kOutputParts + j) * kElements + e;
          sums[at] = fma(float(exact[e]), intBitsToFloat(scales[e]) * intBitsToFloat(input_scales[e]), sums[at]);
        }
      }
    }
  }
}

void stage_totals(int first_output) {
  [[unroll]] for (int part = 0; part < kRowParts * kOutputParts; ++part) {
    Sums bits = Sums(0);
    [[unroll]] for (int e = 0; e < kElements; ++e) bits[e] = floatBitsToInt(totals[part * kElements + e]);
    coopMatStoreNV(bits, staged, part / kOutputParts * kM * kSumStride + (first_output + part % kOutputParts * kN) / 2,
                   kSumStride, false);
  }
}

void main() {
  const int thread = thread_index();
  join_company(int(gl_WorkGroupID.x));
  if (company_size <= 0) return;
  fill_level_table(kThreads);
  const int sides = side_count();
  const int first_tile = int(gl_WorkGroupID.y) * (kWideTiles / sides);
  const int tiles = tiles_from(first_tile, kWideTiles / sides);
  own_tile = tile_at(thread / 32 % sides, first_tile + min(thread / 32 / sides, tiles - 1));
  own_row = input_row(thread / 4, 5 * 16 * args.blocks);
  const int first_row = int(gl_SubgroupID) / (kOutputs / kLanes) * kOwnRows;
  const int first_output = int(gl_SubgroupID) % (kOutputs / kLanes) * kLanes;
  if (kStagedGroup > kGroupCols) {
    for (int i = kWeightsAt + thread; i < kScalesAt; i += kThreads) staged[i] = uvec2(0);
  }
  [[unroll]] for (int i = 0; i < sums.length(); ++i) sums[i] = totals[i] = 0;

  Fetched fetched = fetch(0);
  [[dont_unroll]] for (int done = 0, block = 0, slice = 0; done < args.blocks; ++done) {
    barrier();
    stage(fetched);
    barrier();
    const bool ends_slice = block + args.slices >= args.blocks;
    block = ends_slice ? ++slice : block + args.slices;
    fetched = fetch(min(block, args.blocks - 1));
    if (first_row >= company_size) continue;
    add_block(first_row, first_output);
    if (!ends_slice) continue;
    [[unroll]] for (int i = 0; i < sums.length(); ++i) {
      precise float total = totals[i] + sums[i];
      totals[i] = total;
      sums[i] = 0;
    }
  }

  [[dont_unroll]] for (int first = 0; first < company_size; first += kOwnRows) {
    barrier();
    if (first == first_row) stage_totals(first_output);
    barrier();
    for (int job = thread / 4; job < min(company_size - first, kOwnRows) * tiles; job += kThreads / 4) {
      const int at = job / tiles * kSumStride + job % tiles * sides * kTileRows / 2 + 2 * quad_lane();
      const int up = at + (sides - 1) * kTileRows / 2;
      finish_outputs(load_ending(first + job / tiles, first_tile + job % tiles),
                     vec4[2](uintBitsToFloat(uvec4(staged[at], staged[at + 1])),
                             uintBitsToFloat(uvec4(staged[up], staged[up + 1]))));
    }
  }
}
