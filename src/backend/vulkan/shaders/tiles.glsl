// Reads the blocks of format/tiles.h. A thread takes four of a tile's rows, a component of each vector for each, and
// `quad` says which four. A weight is scale * (level - zero) + bias, with an unsigned level and the rest by group.
layout(constant_id = 0) const int kBits = 4;  // 16 for f16.
layout(constant_id = 1) const int kGroupCols = 32;
layout(constant_id = 2) const int kScales = kZeroPointScales;
layout(constant_id = 3) const int kTable = kNoTable;
layout(constant_id = 4) const int kBlockBytes = 576;

const int kLines = 2 * kBits;  // Of codes, 64 bytes each.
const int kGroups = kBlockCols / kGroupCols;
const int kHeaderBytes = kScales == kZeroPointScales ? 64 : 0;
// The zero of the encodings that have only one.
const bool kHasCentre = kScales == kCentredScales || kScales == kFactorScales;
const int kCentre = !kHasCentre ? 0 : kTable == kIq4Table ? 128 : kTable == kFp4Table ? 12 : 1 << (kBits - 1);

// For each byte of codes: its low code's level, and 16 bits up its high one's.
shared uint level_pairs[256];

uint table_level(uint code) {
  // Mesa misreads a choice between two constant vectors.
  uvec4 levels = uvec4(0x0F0E0D0C, 0x18141210, 0x090A0B0C, 0x00040608);
  if (kTable == kIq4Table) levels = uvec4(0x3F2D1801, 0x766A5D4F, 0xA6998D81, 0xF1D9C5B5);
  return bitfieldExtract(levels[code >> 2], int(code & 3) * 8, 8);
}

// The whole workgroup calls it, before any levels are read.
void fill_level_table(int threads) {
  if (kTable == kNoTable) return;
  for (uint i = thread_index(); i < 256; i += threads) level_pairs[i] = table_level(i & 15) | table_level(i >> 4) << 16;
  barrier();
}

Address block_at(Address tile, int block) { return after(tile, kHeaderBytes + block * kBlockBytes); }
uvec4 code_line(Address block, int quad, int line) { return WordQuads(block).at[4 * line + quad]; }

vec4 row_scales(Address tile, int quad) { return kHeaderBytes > 0 ? FloatQuads(tile).at[quad] : vec4(1); }

vec4 f16_column(Address block, int quad, int col) { return half_values(WordPairs(block).at[4 * col + quad]); }

// The `index`th line of f16 that follows the codes.
uvec2 half_line(Address block, int quad, int index) { return WordPairs(block).at[8 * kLines + 4 * index + quad]; }

// Loading and decoding are apart, so that a shader can have other work between them.
struct Stored {
  uvec4 first;
  uvec4 second;
};

struct Group {
  vec4 scale;
  vec4 zero;
  vec4 bias;
};

Stored load_group(Address block, int quad, int group) {
  Stored stored = Stored(uvec4(0), uvec4(0));
  if (kScales == kZeroPointScales || kScales == kFactorScales) stored.first = code_line(block, quad, kLines);
  if (kScales != kZeroPointScales) stored.second.xy = half_line(block, quad, kScales == kFactorScales ? 2 : group);
  if (kScales == kAffineScales) stored.second.zw = half_line(block, quad, kGroups + group);
  return stored;
}

Group decode_group(Stored stored, int group) {
  Group decoded = Group(half_values(stored.second.xy), vec4(kCentre), half_values(stored.second.zw));
  if (kScales == kFactorScales) decoded.scale *= vec4(bitfieldExtract(ivec4(stored.first), 8 * group, 8));
  if (kScales == kZeroPointScales) {
    decoded.scale = 8.0 * vec4(bitfieldExtract(stored.first, 16 * group, 8));
    decoded.zero = 0.125 * vec4(bitfieldExtract(stored.first, 16 * group + 8, 8));
  }
  return decoded;
}

// The lines with the codes of the columns from 8 * eighth. Those of four bits have only one.
int first_line(int eighth) { return kBits == 8 ? 2 * eighth : eighth; }
int second_line(int eighth) { return kBits == 8 ? 2 * eighth + 1 : kBits == 4 ? eighth : 8 + eighth * (kBits - 4) / 4; }

Stored load_codes(Address block, int quad, int eighth) {
  return Stored(code_line(block, quad, first_line(eighth)), code_line(block, quad, second_line(eighth)));
}

// Their levels, a byte each: the first four, and the next.
void decode_levels(Stored stored, int eighth, out uvec4 first, out uvec4 second) {
  first = stored.first;
  second = stored.second;
  if (kBits == 8) return;
  const uvec4 codes = stored.first;
  first = codes & 0x0F0F0F0F;
  second = codes >> 4 & 0x0F0F0F0F;
  if (kBits == 5 || kBits == 6) {
    const int count = kBits - 4;
    const uint mask = uint((1 << count) - 1) * 0x10101010;
    const uvec4 high = stored.second >> (2 * eighth * count % 8);
    first |= high << 4 & mask;
    second |= high << (4 - count) & mask;
  }
  if (kTable == kNoTable) return;
  [[unroll]] for (int row = 0; row < 4; ++row) {
    const uint front = level_pairs[codes[row] & 0xFF] | level_pairs[codes[row] >> 8 & 0xFF] << 8;
    const uint back = level_pairs[codes[row] >> 16 & 0xFF] | level_pairs[codes[row] >> 24] << 8;
    first[row] = (front & 0xFFFF) | back << 16;
    second[row] = front >> 16 | (back & 0xFFFF0000);
  }
}

Group read_group(Address block, int quad, int group) { return decode_group(load_group(block, quad, group), group); }

void read_levels(Address block, int quad, int eighth, out uvec4 first, out uvec4 second) {
  decode_levels(load_codes(block, quad, eighth), eighth, first, second);
}
