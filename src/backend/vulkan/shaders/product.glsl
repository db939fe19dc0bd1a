// A narrow product. A thread takes four rows of a tile, one slice, and a company of up to eight input rows.
#include "companies.glsl"
#include "groups.glsl"

layout(local_size_x = kProductThreads) in;

#ifdef INTEGER_DOT
const int kCodeParts = 4;
#else
const int kCodeParts = 8;
#endif

const int kStepLines = kLines / kBlockSteps;
const int kStepParts = kIsF16 ? 8 : kCodeParts + 1;
const int kInterleave = kNarrowInterleave;
const int kUnits = kProductThreads / 4;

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

#ifdef INTEGER_DOT
const int kLevelBias = kSignedBias;

void add_part(int part, inout Products products[kRows]) {
  uvec4 levels[4];
  take_levels(2 * part, levels[0], levels[1]);
  take_levels(2 * part + 1, levels[2], levels[3]);
  [[unroll]] for (int i = 0; i < 4; ++i) levels[i] = signed_levels(levels[i]);
  [[unroll]] for (int row = 0; row < kRows; ++row) {
    const uvec4 inputs = input_part(row, part);
    [[unroll]] for (int i = 0; i < 16; ++i) products[row][i % 4] += dot_bytes(inputs[i / 4], levels[i / 4][i % 4], 0);
  }
}
#else
// A byte under the bits of 1024 is an f16 as it stands.
const int kLevelBias = 1024;

void add_part(int part, inout Products products[kRows]) {
  uvec4 levels[2];
  take_levels(part, levels[0], levels[1]);
  uvec4 inputs[kRows];
  [[unroll]] for (int row = 0; row < kRows; ++row) inputs[row] = input_part(row, part);
  [[unroll]] for (int pair = 0; pair < 4; ++pair) {
    uvec4 halves = (levels[pair / 2] >> (pair % 2 * 8) & 0x00FF00FF) | 0x64006400;
    if (kBits + kTable == 4) halves = (held_lines[part] >> (pair % 2 * 8 + pair / 2 * 4) & 0x000F000F) | 0x64006400;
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
      products[row] = first_products(notes[row], group, kLevelBias);
    }
    [[unroll]] for (int i = 0; i < kCodeParts / kGroups; ++i) {
      add_part(group * (kCodeParts / kGroups) + i, products);
    }
    const Group own = decode_group(held_groups[group], group);
    [[unroll]] for (int row = 0; row < kRows; ++row) {
      sums[row] = with_group(sums[row], products[row], own, notes[row], group);
    }
  }
}

// Leaves its sum in the thread's place among slice_sums.
void sum_slice(int slice) {
  next_step = slice;
  bool has_next = true;
  load_step();
  [[unroll]] for (int row = 0; row < kRows; ++row) sums[row] = vec4(0);
  [[dont_unroll]] while (has_next) {
    this_step = next_step;
    next_step += args.slices;
    has_next = next_step < kBlockSteps * args.blocks;
    if (kIsF16) {
      add_f16_step();
    } else {
      add_coded_step();
    }
    if (has_next) load_step();
  }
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
  join_company(int(gl_WorkGroupID.x));
  const int sides = side_count();
  const int own_tiles = kUnits / (sides * args.slices);
  const int first_tile = int(gl_WorkGroupID.y) * own_tiles;
  const int tiles = tiles_from(first_tile, own_tiles);
  const int unit = thread_index() / 4;

  // In the end each quad finishes a tile of one row at a time. What the first needs is fetched now.
  const int jobs = company_size * tiles;
  Ending ending;
  if (unit < jobs) ending = load_ending(unit / tiles, first_tile + unit % tiles);
  if (company_size > 0 && unit < tiles * sides * args.slices) {
    const int row_bytes = 16 * kBlockSteps * kStepParts * ((args.blocks + kInterleave - 1) / kInterleave * kInterleave);
    [[unroll]] for (int row = 0; row < kRows; ++row) input_rows[row] = input_row(row, row_bytes);
    tile = tile_at(unit / args.slices % sides, first_tile + unit / (sides * args.slices));
    sum_slice(unit % args.slices);
  }
  barrier();
  for (int job = unit; job < jobs; job += kUnits) {
    if (job != unit) ending = load_ending(job / tiles, first_tile + job % tiles);
    const int start = quad_lane() + 4 * (job % tiles) * sides * args.slices;
    vec4 totals[2] = {total_of(job / tiles, start, args.slices), vec4(0)};
    if (sides == 2) totals[1] = total_of(job / tiles, start + 4 * args.slices, args.slices);
    finish_outputs(ending, totals);
  }
}
