// A prompt's products without cooperative matrices. A workgroup takes kWideRows rows and kWideTiles tiles, and stages
// half a block of both at a time, as words that are ready to multiply. A thread takes eight rows and four outputs.
#include "companies.glsl"
#include "groups.glsl"

layout(local_size_x = kThreads) in;

#ifdef INTEGER_DOT
const int kWordCols = 4;
const int kLevelBias = kSignedBias;
#else
const int kWordCols = 1;
const int kLevelBias = 0;
#endif

const int kHalfCols = kBlockCols / 2;
const int kHalfParts = kHalfCols / kWordCols / 4;
const int kHalfGroups = (kGroups + 1) / 2;
const int kOutputQuads = 4 * kWideTiles;
const int kOwnRows = 8;

shared uvec4 staged_weights[kHalfCols * kOutputQuads];  // [word][quad]. The totals use it again at the end.
shared uvec4 staged_inputs[kWideRows][kHalfParts];
shared uvec4 staged_notes[kWideRows];

int own_quad() { return thread_index() % kOutputQuads; }
int own_share() { return thread_index() / kOutputQuads; }

// Each thread stages four columns of its own outputs, and eight of some row.
struct Fetched {
  Stored weights;
  uvec4 inputs;
  uvec4 notes;  // For f16, the next four inputs.
};

Address own_tile;
Address own_row;

Fetched fetch(int half_block) {
  const int block = half_block / 2;
  const Address weights = block_at(own_tile, block);
  if (kIsF16) {
    const int first = 4 * (half_block % 2 * kHalfCols + 4 * own_share()) + quad_lane();
    WordPairs columns = WordPairs(weights);
    return Fetched(
        Stored(uvec4(columns.at[first], columns.at[first + 4]), uvec4(columns.at[first + 8], columns.at[first + 12])),
        WordQuads(own_row).at[8 * half_block + 2 * quad_lane()],
        WordQuads(own_row).at[8 * half_block + 2 * quad_lane() + 1]);
  }
  return Fetched(load_codes(weights, quad_lane(), half_block % 2 * 4 + own_share() / 2),
                 WordPairs(own_row).at[10 * block + half_block % 2 * 4 + quad_lane()].xyxy,
                 WordQuads(own_row).at[5 * block + 4]);
}

void stage(Fetched fetched, int half_block) {
  const int row = thread_index() / 4;
  uvec4 first;
  uvec4 second;
  decode_levels(fetched.weights, half_block % 2 * 4 + own_share() / 2, first, second);
  const uvec4 levels = own_share() % 2 == 0 ? first : second;
  if (quad_lane() == 0) staged_notes[row] = fetched.notes;
#ifdef INTEGER_DOT
  staged_weights[thread_index()] = signed_levels(levels);
  staged_inputs[row][quad_lane() / 2][quad_lane() % 2 * 2] = fetched.inputs.x;
  staged_inputs[row][quad_lane() / 2][quad_lane() % 2 * 2 + 1] = fetched.inputs.y;
#else
  [[unroll]] for (int i = 0; i < 4; ++i) {
    const uvec4 pair = i < 2 ? fetched.weights.first : fetched.weights.second;
    const vec4 column = kIsF16 ? half_values(i % 2 == 0 ? pair.xy : pair.zw) : vec4(levels >> 8 * i & 0xFF);
    staged_weights[(4 * own_share() + i) * kOutputQuads + own_quad()] = floatBitsToUint(column);
  }
  staged_inputs[row][2 * quad_lane()] = kIsF16 ? fetched.inputs : floatBitsToUint(byte_values(fetched.inputs.x));
  staged_inputs[row][2 * quad_lane() + 1] = kIsF16 ? fetched.notes : floatBitsToUint(byte_values(fetched.inputs.y));
#endif
}

Products products[kOwnRows];  // For f16 they are the slice's sums.
vec4 sums[kOwnRows];
vec4 totals[kOwnRows];

void add_part(int part) {
  uvec4 weights[4];
  [[unroll]] for (int i = 0; i < 4; ++i) weights[i] = staged_weights[(4 * part + i) * kOutputQuads + own_quad()];
  [[unroll]] for (int row = 0; row < kOwnRows; ++row) {
    const uvec4 inputs = staged_inputs[own_share() * kOwnRows + row][part];
#ifdef INTEGER_DOT
    [[unroll]] for (int i = 0; i < 16; ++i) products[row][i % 4] += dot_bytes(inputs[i / 4], weights[i / 4][i % 4], 0);
#else
    [[unroll]] for (int i = 0; i < 4; ++i) {
      products[row] = fma(uintBitsToFloat(weights[i]), vec4(uintBitsToFloat(inputs[i])), products[row]);
    }
#endif
  }
}

void add_half(int half_block) {
  if (kIsF16) {
    for (int part = 0; part < kHalfParts; ++part) add_part(part);
    return;
  }
  [[dont_unroll]] for (int i = 0; i < kHalfGroups; ++i) {
    const int group = half_block % 2 * kGroups / 2 + i;
    const Stored stored = load_group(block_at(own_tile, half_block / 2), quad_lane(), group);
    if (kGroups > 1 || half_block % 2 == 0) {
      [[unroll]] for (int row = 0; row < kOwnRows; ++row) {
        products[row] = first_products(staged_notes[own_share() * kOwnRows + row], group, kLevelBias);
      }
    }
    for (int part = 0; part < kHalfParts / kHalfGroups; ++part) add_part(i * (kHalfParts / kHalfGroups) + part);
    if (kGroups == 1 && half_block % 2 == 0) continue;
    const Group own = decode_group(stored, group);
    [[unroll]] for (int row = 0; row < kOwnRows; ++row) {
      sums[row] = with_group(sums[row], products[row], own, staged_notes[own_share() * kOwnRows + row], group);
    }
  }
}

void end_slice() {
  [[unroll]] for (int row = 0; row < kOwnRows; ++row) {
    precise vec4 total = totals[row] + (kIsF16 ? vec4(products[row]) : sums[row]);
    totals[row] = total;
    sums[row] = vec4(0);
    if (kIsF16) products[row] = Products(0);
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
  const int side = own_quad() / 4 % sides;
  const int tile = own_quad() / 4 / sides;
  own_tile = tile_at(side, first_tile + min(tile, tiles - 1));
  own_row = input_row(thread / 4, (kIsF16 ? 16 : 5) * 16 * args.blocks);
  const int first_row = own_share() * kOwnRows;
  [[unroll]] for (int row = 0; row < kOwnRows; ++row) {
    products[row] = Products(0);
    sums[row] = totals[row] = vec4(0);
  }

  const int halves = 2 * args.blocks;
  const int step_halves = 2 / kBlockSteps;
  Fetched fetched = fetch(0);
  [[dont_unroll]] for (int done = 0, next = 0, slice = 0; done < halves; ++done) {
    const int half_block = next++;
    barrier();
    stage(fetched, half_block);
    barrier();
    if (next % step_halves == 0) next += (args.slices - 1) * step_halves;
    const bool ends_slice = next >= halves;
    if (ends_slice) next = ++slice * step_halves;
    fetched = fetch(min(next, halves - 1));
    if (first_row >= company_size) continue;
    add_half(half_block);
    if (ends_slice) end_slice();
  }

  // An up matrix's totals are in the next quad.
  [[dont_unroll]] for (int first = 0; first < kOwnRows; first += 4) {
    barrier();
    [[unroll]] for (int i = 0; i < 4; ++i) {
      staged_weights[i * kThreads + thread] = floatBitsToUint(first == 0 ? totals[i] : totals[4 + i]);
    }
    barrier();
    if (side > 0 || tile >= tiles) continue;
    [[dont_unroll]] for (int i = 0; i < min(4, company_size - first_row - first); ++i) {
      const int at = i * kThreads + thread;
      finish_outputs(load_ending(first_row + first + i, first_tile + tile),
                     vec4[2](uintBitsToFloat(staged_weights[at]), uintBitsToFloat(staged_weights[at + 4 * sides - 4])));
    }
  }
}
