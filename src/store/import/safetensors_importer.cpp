#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "store/import/checkpoint.h"
#include "store/import/conversion.h"
#include "store/import/metadata.h"

namespace coppice {
namespace {

// How many of a tensor's values each whole piece of its entry holds.
uint64_t values_per_piece(const PackedEntry& entry) {
  if (!entry.matrix) return entry.piece_bytes / sizeof(float);
  return entry.piece_bytes / entry.matrix->tile_bytes() * kTileRows * entry.matrix->cols;
}

void store_floats(const std::optional<MatrixLayout>& matrix, std::span<const float> values, std::span<std::byte> out) {
  if (matrix) return pack_rows(*matrix, values, out);
  if (!std::all_of(values.begin(), values.end(), [](float value) { return std::isfinite(value); })) {
    fail(ErrorKind::kCorrupt, "a weight is not finite");
  }
  std::memcpy(out.data(), values.data(), out.size());
}

class SafetensorsImporter final : public Importer {
 public:
  SafetensorsImporter(Source& source, Encoding quant)
      : model_(plan_model(source, quant)), checkpoint_(open_checkpoint(source, model_.plan)) {
    read_text_settings(source, model_);
  }

  const ModelOutline& outline() const override { return model_.outline; }

  void write_tensors(PackedWriter& writer, const Journal& journal, Meter& meter) override {
    const auto converter = [this](const SourcePiece& piece, std::span<const std::byte> in, std::span<std::byte> out) {
      convert(piece.entry, in, out);
    };
    convert_files(cut_into_pieces(writer.header()), converter, writer, journal, meter);
  }

 private:
  std::vector<ConversionInput> cut_into_pieces(const PackedHeader& header) const {
    std::vector<ConversionInput> inputs;
    for (const Checkpoint::Shard& shard : checkpoint_.shards) inputs.push_back({shard.file.get(), shard.origin, {}});
    for (size_t entry = 0; entry < checkpoint_.tensors.size(); ++entry) {
      const StoredTensor& stored = checkpoint_.tensors[entry];
      const TensorPlan& plan = model_.plan.tensors[entry];
      const uint64_t step = values_per_piece(header.entries[entry]) * float_type_bytes(stored.type);
      const uint64_t end = stored.offset + float_type_bytes(stored.type) * plan.rows * plan.cols;
      for (size_t piece = 0; piece < header.entries[entry].pieces(); ++piece) {
        const uint64_t begin = stored.offset + piece * step;
        inputs[stored.shard].pieces.push_back({begin, std::min(begin + step, end), entry, piece});
      }
    }
    std::erase_if(inputs, [](const ConversionInput& input) { return input.pieces.empty(); });
    for (ConversionInput& input : inputs) {
      std::sort(input.pieces.begin(), input.pieces.end(),
                [](const SourcePiece& a, const SourcePiece& b) { return a.begin < b.begin; });
    }
    return inputs;
  }

  void convert(size_t entry, std::span<const std::byte> in, std::span<std::byte> out) const {
    const StoredTensor& stored = checkpoint_.tensors[entry];
    std::vector<float> values(in.size() / float_type_bytes(stored.type));
    widen_floats(stored.type, in, values);
    const Transform transform = model_.plan.tensors[entry].transform;
    if (transform != Transform::kNone) {
      for (float& value : values) value = transform == Transform::kAddOne ? value + 1 : -std::exp(value);
    }
    try {
      store_floats(model_.outline.tensors[entry].matrix, values, out);
    } catch (const Error& error) {
      fail(error.kind(), "{}: tensor {}: {}", checkpoint_.shards[stored.shard].origin,
           stored.name, error.what());
    }
  }

  PlannedModel model_;
  Checkpoint checkpoint_;
};

}  // namespace

std::unique_ptr<Importer> make_safetensors_importer(Source& source, Encoding quant) {
  return std::make_unique<SafetensorsImporter>(source, quant);
}

}  // namespace coppice
