// Matrix products. A thread takes four rows of a tile and a company of up to eight input rows. A row's steps, which are
// its blocks or for f16 their halves, are dealt out to slices; each slice is summed in order, and then the slices are.
// A narrow product gives each slice a thread of its own. In a wide one a thread takes them all in turn, and
// neighbouring threads share inputs and weights through the cache. So a row's result is the same in either, whatever
// its company.
#include "companies.glsl"

layout(local_size_x = kProductThreads) in;
layout(constant_id = 7) const bool kWide = false;

#ifdef INTEGER_DOT
// OpSDot, on bytes that are packed four to a word. More devices have it than have one for mixed signs.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [ 6018, 6019 ],
                  id = 4450) int dot_bytes(uint inputs, uint levels, spirv_literal int packing);
const int kCodeParts = 4;
#else
const int kCodeParts = 8;
#endif

const bool kIsF16 = kBits == 16;
const int kBlockSteps = kIsF16 ? 2 : 1;
const int kStepLines = kLines / kBlockSteps;
const int kStepParts = kIsF16 ? 8 : kCodeParts + 1;
const int kInterleave = kWide ? 1 : kNarrowInterleave;
const int kUnits = kProductThreads / 4 / (kWide ? kWideCompanies : 1);  // Quads of threads that have one company.

shared vec4 slice_sums[kRows][kProductThreads];

Address tile;
Address input_rows[kRows];
vec4 sums[kRows];

// A step's weights are held in registers, as is the input of a row that is alone. They are loaded all together at the
// end of the step before, where no compiler can spread them among their uses, which would make them wait in turn.
const bool kHoldsInputs = kRows == 1;
uvec4 held_lines[kStepLines];
Stored held_groups[kGroups];
uvec4 held_inputs[kStepParts];
int this_step;
int next_step;

Address weights_of(int step) { return after(block_at(tile, step / kBlockSteps), step % kBlockSteps * kBlockBytes / 2); }

uvec4 load_input(int row, uint step, int part) {
  const uint block = step / kBlockSteps;
  const uint first =
      (block / kInterleave * kBlockSteps + step % kBlockSteps) * kStepParts * kInterleave + block % kInterleave;
  return WordQuads(after(input_rows[row], 16 * first)).at[part * kInterleave];
}

void load_step() {
  const Address weights = weights_of(next_step);
  [[unroll]] for (int line = 0; line < kStepLines; ++line) {
    if (kIsF16) {
      held_lines[line] =
          uvec4(WordPairs(weights).at[8 * line + quad_lane()], WordPairs(weights).at[8 * line + 4 + quad_lane()]);
    } else {
      held_lines[line] = code_line(weights, quad_lane(), line);
    }
  }
  if (!kIsF16) {
    [[unroll]] for (int group = 0; group < kGroups; ++group) held_groups[group] =
        load_group(weights, quad_lane(), group);
  }
  if (!kHoldsInputs) return;
  [[unroll]] for (int part = 0; part < kStepParts; ++part) held_inputs[part] = load_input(0, next_step, part);
}

uvec4 input_part(int row, int part) {
  if (kHoldsInputs) return held_inputs[part];
  return load_input(row, this_step, part);
}

void add_f16_step() {
  [[unroll]] for (int part = 0; part < kStepParts; ++part) {
    const uvec4 first = held_lines[2 * part % kStepLines];
    const uvec4 second = held_lines[(2 * part + 1) % kStepLines];
    const vec4 weights[4] = {half_values(first.xy), half_values(first.zw), half_values(second.xy),
                             half_values(second.zw)};
    [[unroll]] for (int row = 0; row < kRows; ++row) {
      const vec4 inputs = uintBitsToFloat(input_part(row, part));
      [[unroll]] for (int i = 0; i < 4; ++i) sums[row] = fma(weights[i], vec4(inputs[i]), sums[row]);
    }
  }
}

void take_levels(int eighth, out uvec4 first, out uvec4 second) {
  decode_levels(Stored(held_lines[first_line(eighth)], held_lines[second_line(eighth) % kStepLines]), eighth, first,
                second);
}

// The sum of a group's input codes.
float code_sum(uvec4 notes, int group) {
  const vec2 halves = uintBitsToFloat(notes.yz);
  if (kGroups == 1) return halves.x + halves.y;
  if (kGroups == 2) return halves[group & 1];
  const float first = unpackHalf2x16(notes.w)[group >> 1];
  return (group & 1) == 0 ? first : halves[group >> 1] - first;
}

#ifdef INTEGER_DOT
#define Products ivec4
// Levels that fill a byte are moved down by 128, to be signed.
const bool kFillsBytes = kBits == 8 || kTable == kIq4Table;
const int kLevelBias = kFillsBytes ? -128 : 0;

void add_part(int part, inout Products products[kRows]) {
  uvec4 levels[4];
  take_levels(2 * part, levels[0], levels[1]);
  take_levels(2 * part + 1, levels[2], levels[3]);
  [[unroll]] for (int i = 0; i < 4; ++i) levels[i] ^= kFillsBytes ? 0x80808080u : 0u;
  [[unroll]] for (int row = 0; row < kRows; ++row) {
    const uvec4 inputs = input_part(row, part);
    [[unroll]] for (int i = 0; i < 16; ++i) products[row][i % 4] += dot_bytes(inputs[i / 4], levels[i / 4][i % 4], 0);
  }
}
#else
// A group's sums stay below 2^24, so floats hold them exactly. A byte under the bits of 1024 is an f16 as it stands.
#define Products vec4
const int kLevelBias = 1024;

void add_part(int part, inout Products products[kRows]) {
  uvec4 levels[2];
  take_levels(part, levels[0], levels[1]);
  uvec4 inputs[kRows];
  [[unroll]] for (int row = 0; row < kRows; ++row) inputs[row] = input_part(row, part);
  [[unroll]] for (int pair = 0; pair < 4; ++pair) {
    const uvec4 halves = (levels[pair / 2] >> (pair % 2 * 8) & 0x00FF00FF) | 0x64006400;
    vec4 first;
    vec4 second;
    [[unroll]] for (int i = 0; i < 4; ++i) {
      const vec2 both = unpackHalf2x16(halves[i]);
      first[i] = both.x;
      second[i] = both.y;
    }
    [[unroll]] for (int row = 0; row < kRows; ++row) {
      const vec2 codes = unpackHalf2x16(inputs[row][pair]);
      products[row] = fma(second, codes.yyyy, fma(first, codes.xxxx, products[row]));
    }
  }
}
#endif

void add_coded_step() {
  const int notes_part = kStepParts - 1;
  [[unroll]] for (int group = 0; group < kGroups; ++group) {
    uvec4 notes[kRows];
    Products products[kRows];
    [[unroll]] for (int row = 0; row < kRows; ++row) {
      notes[row] = input_part(row, notes_part);
      products[row] = Products(0);
      if (kLevelBias + kCentre != 0)
        products[row] = Products(float(-kLevelBias - kCentre) * code_sum(notes[row], group));
    }
    [[unroll]] for (int i = 0; i < kCodeParts / kGroups; ++i) {
      add_part(group * (kCodeParts / kGroups) + i, products);
    }
    const Group own = decode_group(held_groups[group], group);
    [[unroll]] for (int row = 0; row < kRows; ++row) {
      const float input_scale = uintBitsToFloat(notes[row].x);
      const vec4 codes = vec4(code_sum(notes[row], group));
      vec4 exact = vec4(products[row]);
      if (kScales == kZeroPointScales) exact = fma(-own.zero, codes, exact);
      if (kScales == kAffineScales) {
        sums[row] = fma(fma(own.scale, exact, own.bias * codes), vec4(input_scale), sums[row]);
      } else {
        sums[row] = fma(exact, own.scale * input_scale, sums[row]);
      }
    }
  }
}

// Leaves the sum of those slices in the thread's place among slice_sums.
void sum_slices(int first, int end) {
  next_step = first;
  bool has_next = true;
  load_step();
  [[unroll]] for (int row = 0; row < kRows; ++row) sums[row] = vec4(0);
  int slice = first;
  [[dont_unroll]] while (has_next) {
    this_step = next_step;
    const bool ends_slice = this_step + args.slices >= kBlockSteps * args.blocks;
    next_step = ends_slice ? slice + 1 : this_step + args.slices;
    has_next = !ends_slice || slice + 1 < end;
    if (kIsF16) {
      add_f16_step();
    } else {
      add_coded_step();
    }
    if (has_next) load_step();
    if (!kWide || !ends_slice) continue;
    [[unroll]] for (int row = 0; row < kRows; ++row) {
      precise vec4 total = sums[row];
      if (slice > 0) total += slice_sums[row][thread_index()];
      slice_sums[row][thread_index()] = total;
      sums[row] = vec4(0);
    }
    ++slice;
  }
  if (kWide) return;
  [[unroll]] for (int row = 0; row < kRows; ++row) slice_sums[row][thread_index()] = sums[row];
}

// Of `count` slices, whose places are a quad apart.
vec4 total_of(int row, int start, int count) {
  precise vec4 total = slice_sums[row][start];
  [[dont_unroll]] for (int first = 1; first < count; first += 8) {
    [[unroll]] for (int i = 0; i < 8; ++i) {
      const int slice = first + i;
      const vec4 sum = slice_sums[row][start + 4 * min(slice, count - 1)];
      if (slice < count) total += sum;
    }
  }
  return total;
}

void main() {
  fill_level_table(kProductThreads);
  const int thread = thread_index();
  join_company(int(gl_WorkGroupID.x) * (kWide ? kWideCompanies : 1) + thread / (4 * kUnits));
  const int sides = side_count();
  const int side_units = kWide ? 1 : args.slices;
  const int own_tiles = kUnits / (sides * side_units);
  const int first_tile = int(gl_WorkGroupID.y) * own_tiles;
  const int tiles = min(own_tiles, (args.outputs + kTileRows - 1) / kTileRows - first_tile);
  const int unit = thread / 4 % kUnits;

  // In the end each quad finishes a tile of one row at a time. What the first needs is fetched now.
  const int jobs = company_size * tiles;
  Ending ending;
  if (!kWide && unit < jobs) ending = load_ending(unit / tiles, first_tile + unit % tiles);
  if (company_size > 0 && unit < tiles * sides * side_units) {
    const int row_bytes = 16 * kBlockSteps * kStepParts * ((args.blocks + kInterleave - 1) / kInterleave * kInterleave);
    [[unroll]] for (int row = 0; row < kRows; ++row) input_rows[row] = input_row(row, row_bytes);
    tile = tile_at(unit / side_units % sides, first_tile + unit / (sides * side_units));
    sum_slices(unit % side_units, kWide ? args.slices : unit % side_units + 1);
  }
  barrier();
  for (int job = unit; job < jobs; job += kUnits) {
    if (kWide || job != unit) ending = load_ending(job / tiles, first_tile + job % tiles);
    const int start = thread - 4 * unit + 4 * (job % tiles) * sides * side_units;
    vec4 totals[2] = {total_of(job / tiles, start, side_units), vec4(0)};
    if (sides == 2) totals[1] = total_of(job / tiles, start + 4 * side_units, side_units);
    finish_outputs(ending, totals);
  }
}
