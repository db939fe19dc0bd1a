// What all products share: finding a company of rows and its matrices, and finishing their sums. A row's steps, which
// are its blocks or for f16 their halves, are dealt out to slices; each slice is summed in order, and then the slices
// are. Every product keeps that order, so a row's result is the same in each, whatever its company.
#include "results.glsl"
#include "tiles.glsl"

layout(push_constant) uniform Arguments { ProductArgs args; };
layout(constant_id = 5) const int kRows = 1;  // In a company.
layout(constant_id = 6) const bool kRouted = false;

int company;
int company_size;  // 0 for a group that is empty, or whose expert is left out.
Words routes;
Address expert;

void join_company(int index) {
  company = index;
  company_size = min(args.rows - company * kRows, kRows);
  if (!kRouted) return;
  if (kRows == 1) {
    expert = expert_start(args.experts, int(Words(args.groups).at[2 * company]));
    company_size = int(is_set(expert));
    return;
  }
  const Address group = row_at(args.groups, company, group_words(kRows));
  const uvec4 header = WordQuads(group).at[0];
  expert = header.xy;
  company_size = int(header.z);
  routes = Words(after(group, 16));
}

int side_count() { return args.activation == kNoActivation ? 1 : 2; }
int row_number(int row) {
  if (kRouted) return kRows == 1 ? company : int(routes.at[row]);
  return company * kRows + row;
}
Address located(Address place) { return kRouted ? after(expert, place.x) : place; }
Address tile_at(int side, int tile) {
  return nth(located(side == 0 ? args.tiles[0] : args.tiles[1]), tile, args.tile_bytes);
}

// Of the `most` from that one, how many tiles the matrix has.
int tiles_from(int first, int most) { return min(most, (args.outputs + kTileRows - 1) / kTileRows - first); }

// Rows beyond the company's last repeat it.
Address input_row(int row, int row_bytes) {
  const int number = row_number(min(row, company_size - 1));
  return after(args.prepared, (kRouted ? number / args.routes_per_input : number) * row_bytes);
}

// What is needed to finish a row's four outputs of a tile: those that belong to this thread of its quad.
struct Ending {
  Address results;
  int first;
  vec4 earlier;
  vec4 scales[2];
};

Ending load_ending(int row, int tile) {
  Ending ending;
  ending.results = row_at(args.results, row_number(row), args.outputs);
  ending.first = tile * kTileRows + 4 * quad_lane();
  ending.earlier = vec4(0);
  if (args.accumulate != 0) ending.earlier = load_four(ending.results, ending.first, args.outputs);
  ending.scales[0] = row_scales(tile_at(0, tile), quad_lane());
  ending.scales[1] = row_scales(tile_at(side_count() - 1, tile), quad_lane());
  return ending;
}

void finish_outputs(Ending ending, vec4 totals[2]) {
  [[unroll]] for (int side = 0; side < 2; ++side) {
    precise vec4 total = totals[side] * ending.scales[side];
    if (side < side_count() && is_set(args.biases[side]))
      total += load_four(located(args.biases[side]), ending.first, args.outputs);
    totals[side] = total;
  }
  const vec4 values = side_count() == 2 ? gated_values(args.activation, totals[0], totals[1]) : totals[0];
  store_results(ending.results, ending.first, args.outputs, values, args.scale, args.cap, args.accumulate != 0,
                ending.earlier);
}
