// What the host tells each shader. Both C++ and GLSL read this file, so it has only Address, int and float, with the
// addresses first. None may exceed 128 bytes. backend/operations.h says what the fields mean.
// NOLINTBEGIN(modernize-avoid-c-arrays)

const int kThreads = 256;  // In a workgroup, unless its shader says otherwise.

// From no address, it writes zeros.
struct CopyArgs {
  Address from;
  Address to;
  int words;
};

struct CopyRowsArgs {
  Address from;
  Address to;
  Address moves;
  int tile_bytes;
  int part_bytes;
  int wide_bytes;
};

// How an encoding's blocks scale their codes, and what the codes stand for.
const int kZeroPointScales = 0;
const int kAffineScales = 1;
const int kCentredScales = 2;
const int kFactorScales = 3;
const int kNoTable = 0;
const int kIq4Table = 1;
const int kFp4Table = 2;

struct EmbedArgs {
  Address tiles;
  Address tokens;
  Address signs;
  Address results;
  Address rotation;  // Its bits.
  int rotated;
  int tile_bytes;
  int cols;
  float scale;
};

const int kMostSums = 3;

struct SumsArgs {
  Address values[kMostSums];
  Address norms[kMostSums];
  Address results[kMostSums];
  Address shares;     // Of the sum `shared_sum`,
  Address out_scale;  // and of the last.
  float scales[kMostSums];
  float epsilon;
  int shared_sum;
  int width;
  int out_gap;
};

struct MapArgs {
  Address values;
  Address scales;
  Address shifts;
  Address factors;
  Address results;
  int width;
  float epsilon;
  float low;
  float high;
};

// A prepared row is a run of blocks, each of which is some parts of 16 bytes.
const int kByteInputs = 0;   // Four parts of int8 codes, and one with the scale and the sums.
const int kHalfInputs = 1;   // The same with eight parts of codes as f16, for a narrow product on floats.
const int kFloatInputs = 2;  // Sixteen parts of f32, for an f16 matrix.
// For a narrow product, that many neighbouring blocks' parts lie side by side, as do the threads that read them.
const int kNarrowInterleave = 8;

struct PrepareArgs {
  Address values;
  Address norm;
  Address signs;
  Address prepared;
  Address rotation;
  Address gates;  // If set, the values are a DeltaNet's bare results.
  Address head_norm;
  int rotated;
  int by_pairs;
  int interleave;
  int cols;
  float epsilon;
  int head_dims;
  float head_scale;
};

const int kGateRun = 16;  // Dimensions of a head that one thread takes.

struct GateArgs {
  Address values;
  Address gates;
  Address head_norm;
  int heads;  // Of all rows.
  int head_dims;
  float head_scale;
  float epsilon;
};

const int kNoActivation = -1;
const int kProductThreads = 128;  // In a narrow product's workgroup,
const int kMostProductRows = 8;   // each of which takes up to that many rows.
const int kWideRows = 64;         // In a wide product's workgroup,
const int kWideTiles = 8;         // which has that many tiles.

// Experts lie one after another from `first`, or else as `table` says, in which those to leave out are null.
struct ExpertPlaces {
  Address first;
  Address table;
  int stride;
  int count;
};

// A group of routes: an address, a count, a gap and the routes.
#define group_words(size) (4 + ((size) + 3) / 4 * 4)

// With groups of routes, tiles and biases are offsets from an expert's start. The second of each is an up matrix's.
struct ProductArgs {
  ExpertPlaces experts;
  Address tiles[2];
  Address biases[2];
  Address prepared;
  Address results;
  Address groups;  // Or the routes themselves, if each is alone.
  int tile_bytes;
  int blocks;
  int slices;
  int outputs;
  int rows;  // Or groups.
  int routes_per_input;
  int activation;
  int accumulate;
  float scale;
  float cap;
};

// Finishes sums whose outputs are rotated.
struct RotateArgs {
  Address sums[2];
  Address signs[2];
  Address biases[2];
  Address results;
  int outputs;
  int activation;
  int accumulate;
  float scale;
  float cap;
};

const int kMostExperts = 1024;

struct RouteArgs {
  Address logits;
  Address selection_bias;
  Address expert_scales;
  Address routes;
  int experts;
  int picks;
  int is_sigmoid;
  int renormalize;
  float scale;
};

struct GroupArgs {
  ExpertPlaces experts;
  Address routes;
  Address groups;
  int route_count;
  int group_count;
  int group_size;
};

// Without a table all experts count, and `results` starts from 0.
struct CombineArgs {
  Address table;
  Address routes;
  Address products;
  Address results;
  int experts;
  int picks;
  int width;
  int apart_stride;
};

struct CosSinArgs {
  Address frequencies;
  Address places;
  Address cos_sin;
  int pairs;
};

// A page of KV is [keys, values][head][slot][padded dim]. For int8, [keys, values][head][slot] scales follow.
const int kDimRun = 32;  // Heads are padded with zeros to a multiple of this.
const int kMostHeadDims = 512;
const int kStoreThreads = 64;

struct StoreArgs {
  Address table;
  Address places;
  Address cos_sin;
  Address queries;
  Address keys;
  Address values;
  Address query_norm;
  Address key_norm;
  Address turned_queries;  // [rows][heads][padded dim]
  int kv_heads;
  int heads;
  int dims;
  int query_stride;
  int pairs;
  int value_norm;
  int first_head;  // Of keys, values and queries in turn.
  float epsilon;
};

const int kSpan = 64;           // Positions with a softmax of their own.
const int kMostQueries = 8;     // In a workgroup,
const int kPromptQueries = 16;  // unless it reads a prompt.
const int kFoldRoom = 4;

// Partials are [rows][heads][spans][padded dim + kFoldRoom], from each row's first span, each ending with its fold.
struct AttendArgs {
  Address table;
  Address places;
  Address turned_queries;
  Address gates;
  Address sinks;
  Address partials;
  Address results;
  int kv_heads;
  int heads;
  int dims;
  int rows;
  int window;
  int spans;
  float scale;
};

struct CompactArgs {
  Address table;
  Address path;  // A bit for each node.
  int kv_heads;
  int base;
};

struct ConvolveArgs {
  Address places;
  Address weights;
  Address bias;
  Address projected;
  Address history;
  Address inputs;
  Address results;
  int first_node;
  int channels;
  int gated;
};

const int kMostHistory = 15;

struct HistoryArgs {
  Address from;
  Address to;
  Address inputs;
  int channels;
  int kept;
  int count;
  int nodes[kMostHistory];
};

// A state is [value head][run of columns][16 key dims][column][16].
const int kDeltaColumns = 32;
const int kMostDeltaKeys = 128;
const int kDeltaPrompt = 0;
const int kDeltaTree = 1;
const int kDeltaPath = 2;

struct DeltaArgs {
  Address places;
  Address mixed;
  Address alphas;
  Address betas;
  Address decay;
  Address alpha_bias;
  Address state;
  Address next_state;
  Address results;
  Address path;
  int walk;
  int rows;
  int key_heads;
  int value_heads;
  int key_dim;
  int value_dim;
  int tiled;
};
// NOLINTEND(modernize-avoid-c-arrays)
