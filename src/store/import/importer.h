#pragma once

#include <memory>
#include <string>
#include <vector>

#include "format/packed_writer.h"
#include "model/model_info.h"
#include "store/import/journal.h"
#include "store/meter.h"
#include "store/source.h"

namespace coppice {

// All of a packed model but its weights.
struct ModelOutline {
  ModelInfo info;
  std::string tokenizer;           // Serialised.
  std::vector<EntryPlan> tensors;  // They become the file's first entries, in this order.
};

// Turns one kind of checkpoint into a packed model. Making one checks all that can be checked without reading the
// weights. It must not outlive its source.
class Importer {
 public:
  virtual ~Importer() = default;

  virtual ModelOutline& outline() = 0;
  // Writes every piece of every tensor, or adopts it from an earlier attempt that the journal records.
  virtual void write_tensors(PackedWriter& writer, const Journal& journal, Meter& meter) = 0;
};

// A safetensors, MLX or GGUF checkpoint. widths.h says what `quant` does.
std::unique_ptr<Importer> make_checkpoint_importer(Source& source, std::optional<Encoding> quant);
// Seeded noise in the shapes that config.json gives, with a byte tokenizer.
std::unique_ptr<Importer> make_random_importer(Source& source, Encoding quant);
// The vision tower for that model: of noise if the model is, in f16 if the model is, and otherwise in 8 bits.
std::unique_ptr<Importer> make_tower_importer(Source& source, const ModelInfo& model);
std::unique_ptr<Importer> make_random_tower_importer(Source& source);

}  // namespace coppice
