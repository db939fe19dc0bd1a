// The arithmetic of a group of weights, for four outputs and one row, without cooperative matrices.
#ifdef INTEGER_DOT
// OpSDot, on bytes that are packed four to a word. More devices have it than have one for mixed signs.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [ 6018, 6019 ],
                  id = 4450) int dot_bytes(uint inputs, uint levels, spirv_literal int packing);
#define Products ivec4

// Levels that fill a byte are moved down by 128, to be signed.
const bool kFillsBytes = kBits == 8 || kTable == kIq4Table;
const int kSignedBias = kFillsBytes ? -128 : 0;
uvec4 signed_levels(uvec4 levels) { return levels ^ (kFillsBytes ? 0x80808080u : 0u); }
#else
#define Products vec4  // A group's sums stay below 2^24, so floats hold them exactly.
#endif

const bool kIsF16 = kBits == 16;
const int kBlockSteps = kIsF16 ? 2 : 1;

// The sum of a group's input codes. `notes` is the last part of a prepared block.
float code_sum(uvec4 notes, int group) {
  const vec2 halves = uintBitsToFloat(notes.yz);
  if (kGroups == 1) return halves.x + halves.y;
  if (kGroups == 2) return halves[group & 1];
  const float first = unpackHalf2x16(notes.w)[group >> 1];
  return (group & 1) == 0 ? first : halves[group >> 1] - first;
}

// What a group's products start from, if each level will be too high by `bias`.
Products first_products(uvec4 notes, int group, int bias) {
  return bias + kCentre == 0 ? Products(0) : Products(float(-bias - kCentre) * code_sum(notes, group));
}

vec4 with_group(vec4 sum, Products products, Group own, uvec4 notes, int group) {
  const float input_scale = uintBitsToFloat(notes.x);
  const vec4 codes = vec4(code_sum(notes, group));
  vec4 exact = vec4(products);
  if (kScales == kZeroPointScales) exact = fma(-own.zero, codes, exact);
  if (kScales == kAffineScales) return fma(fma(own.scale, exact, own.bias * codes), vec4(input_scale), sum);
  return fma(exact, own.scale * input_scale, sum);
}
