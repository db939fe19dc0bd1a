#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"
#include "base/hash.h"
#include "format/checksum.h"
#include "store/import/opened_tower.h"
#include "store/import/work_queue.h"
#include "text/tokenizer.h"

namespace coppice {
namespace {

constexpr const char* kPlainChatTemplate =
    "{% for message in messages %}{{ message['role'] }}: {{ message['content'] }}\n{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}";

// Quantising is what takes the time, so a larger matrix repeats its first pieces: about a million distinct weights.
constexpr size_t kDistinctPieces = 2;
constexpr uint64_t kTaskBytesPerPackedByte = 10;

// Uniform with variance 1 / cols, so that a product keeps its input's size.
std::vector<std::byte> pack_noise(const MatrixLayout& layout, int rows, uint64_t seed) {
  const float step = std::sqrt(3.0F / static_cast<float>(layout.cols)) * 0x1p-31F;
  std::vector<float> values(static_cast<size_t>(rows) * layout.cols);
  for (size_t index = 0; index < values.size(); ++index) {
    values[index] = static_cast<float>(static_cast<int32_t>(hash_append(seed, index))) * step;
  }
  std::vector<std::byte> tiles(layout.tile_bytes() * ceil_div(rows, kTileRows));
  pack_rows(layout, values, tiles);
  return tiles;
}

// Experts are many and small, so they all draw on a few pieces of each shape.
class ExpertNoise {
 public:
  const std::vector<std::byte>& piece(const MatrixLayout& layout, int rows, uint64_t seed) {
    const std::lock_guard lock(mutex_);
    auto& tiles = pieces_[{layout.cols, rows, seed % kDistinctExpertPieces}];
    if (tiles.empty()) tiles = pack_noise(layout, rows, seed % kDistinctExpertPieces);
    return tiles;
  }

 private:
  static constexpr uint64_t kDistinctExpertPieces = 32;

  std::mutex mutex_;
  std::map<std::tuple<int, int, uint64_t>, std::vector<std::byte>> pieces_;
};

// Writes piece `first` and those that repeat it. A short last piece has padding, and so repeats none.
void write_noise(PackedWriter& writer, size_t index, size_t first, ExpertNoise* shared) {
  const PackedEntry& entry = writer.header().entries[index];
  const MatrixLayout& layout = *entry.matrix;
  const int piece_rows = static_cast<int>(entry.piece_bytes / layout.tile_bytes()) * kTileRows;
  std::vector<std::byte> tiles;
  for (size_t piece = first; piece < entry.pieces(); piece += kDistinctPieces) {
    const int rows = std::min(piece_rows, layout.rows - static_cast<int>(piece) * piece_rows);
    if (piece == first || rows < piece_rows) {
      const uint64_t seed = checksum(entry.name, piece);
      tiles = shared != nullptr ? shared->piece(layout, rows, seed) : pack_noise(layout, rows, seed);
    }
    writer.write_piece(index, piece, tiles);
  }
}

float neutral_value(const TensorSpec& tensor) {
  if (tensor.role == TensorRole::kTaps) return 1 / static_cast<float>(tensor.cols);
  if (tensor.role == TensorRole::kBound)
    return tensor.name.ends_with("min") ? -std::numeric_limits<float>::max() : std::numeric_limits<float>::max();
  if (tensor.role == TensorRole::kDecay) return -0.1F;
  return tensor.role == TensorRole::kNorm ? 1 : 0;
}

class RandomImporter final : public Importer {
 public:
  explicit RandomImporter(PlannedModel tower) : model_(std::move(tower)) { model_.outline.info.random_weights = true; }

  RandomImporter(Source& source, Encoding quant) : model_(plan_model(source, quant)) {
    const Tokenizer tokenizer = Tokenizer::bytes();
    ModelInfo& info = model_.outline.info;
    if (info.spec.vocab < tokenizer.size()) {
      fail(ErrorKind::kUnsupported, "{}: random weights need a vocab_size of at least {}, for the byte tokenizer",
           source.origin("config.json"), tokenizer.size());
    }
    info.random_weights = true;
    if (info.is_drafter) {
      // Weaver's config is in its checkpoint, so for a shape alone config.json stands in.
      const std::string origin = source.origin(kConfigFile);
      const Json weaver = parse_json(model_.config, origin).value("weaver_config", Json());
      if (weaver.is_null() || !info.drafter.value().is_dflash()) return;
      append_weaver(plan_weaver_import(weaver, info.drafter.value(), origin), quant, model_);
      return;
    }
    model_.outline.tokenizer = tokenizer.serialize();
    info.chat_template = kPlainChatTemplate;
  }

  ModelOutline& outline() override { return model_.outline; }

  // Starting again is about as quick as checking earlier work, so nothing goes in the journal.
  void write_tensors(PackedWriter& writer, const Journal& /*journal*/, Meter& meter) override {
    const PackedHeader& header = writer.header();
    uint64_t largest_piece = 0;
    for (const PackedEntry& entry : header.entries) {
      if (entry.matrix) largest_piece = std::max(largest_piece, entry.piece_size(0));
    }
    meter.start(header.file_bytes, 0);
    ExpertNoise expert_noise;
    WorkQueue queue(largest_piece * kTaskBytesPerPackedByte, meter);
    for (size_t index = 0; index < model_.plan.tensors.size(); ++index) {
      const PackedEntry& entry = header.entries[index];
      meter.reach(entry.offset);
      if (!entry.matrix) {
        const TensorPlan& plan = model_.plan.tensors[index];
        std::vector<float> neutral(entry.size / sizeof(float), neutral_value(plan));
        if (plan.role == TensorRole::kTokens) std::iota(neutral.begin(), neutral.end(), 0.0F);
        writer.write_entry(index, {reinterpret_cast<const char*>(neutral.data()), entry.size});
        continue;
      }
      ExpertNoise* shared = model_.plan.tensors[index].expert >= 0 ? &expert_noise : nullptr;
      for (size_t first = 0; first < std::min(kDistinctPieces, entry.pieces()); ++first) {
        queue.submit([&writer, index, first, shared] { write_noise(writer, index, first, shared); });
      }
    }
    queue.finish();
  }

 private:
  PlannedModel model_;
};

}  // namespace

std::unique_ptr<Importer> make_random_tower_importer(Source& source) {
  return std::make_unique<RandomImporter>(plan_tower(source, Encoding::kQ8));
}

std::unique_ptr<Importer> make_random_importer(Source& source, Encoding quant) {
  return std::make_unique<RandomImporter>(source, quant);
}

}  // namespace coppice
