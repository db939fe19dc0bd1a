#include "calibration/calibration.h"

#include <algorithm>
#include <map>

#include "backend/devices.h"
#include "base/system.h"
#include "calibration/linear_algebra.h"
#include "calibration/requantizer.h"
#include "calibration/watched_backend.h"
#include "model/blocks/layer.h"
#include "model/tensors.h"

namespace coppice {
namespace {

class Calibrator {
 public:
  Calibrator(const PackedFile& wide, const ModelSpec& spec, const std::vector<std::vector<TokenId>>& samples,
             PackedWriter& writer, const std::function<void(double)>& on_progress)
      : wide_(wide),
        spec_(spec),
        samples_(samples),
        entries_(writer.header().entries),
        tensors_(tensors_of(spec)),
        on_progress_(on_progress),
        backend_(make_backend(kHostDevice), [this](const WatchedBackend::Inputs& inputs) { learn(inputs); }),
        requantizer_(wide, writer, available_cpus(), [this](uint64_t bytes) { advance(bytes); }) {
    for (size_t index = 0; index < tensors_.size(); ++index) {
      total_work_ += entries_[index].size * (tensors_[index].layer < 0 ? 1 : 2);
    }
  }

  void run() {
    set_linear_algebra_threads(available_cpus());
    embed_samples();
    for (int layer = 0; layer < std::ssize(spec_.layers); ++layer) {
      run_layer(layer, list_tensors(layer));
      write_tensors();
    }
    list_tensors(-1);
    learn_head_inputs();
    write_tensors();
  }

 private:
  // Matrices that are applied to the same rows.
  struct SharedInput {
    InputStatistics statistics;
    std::vector<size_t> entries;
  };

  // Work is counted in bytes of the output: once to run a layer, and once to write it.
  void advance(uint64_t work) {
    on_progress_(static_cast<double>(work_done_ += work) / static_cast<double>(total_work_));
  }

  void embed_samples() {
    for (const std::vector<TokenId>& sample : samples_) {
      std::vector<float> rows;
      for (const TokenId token : sample) {
        const int row = token % kTileRows;
        const std::vector<float> tile = read_matrix_rows(wide_, wide_.entry("embedding"), token - row, row + 1);
        for (const float value : std::span(tile).last(spec_.width)) rows.push_back(value * spec_.embedding_scale);
      }
      residuals_.emplace_back().assign(backend_, rows);
      advance(0);
    }
  }

  // Notes the layer's tensors as unwritten, under the names that their inputs will come by, and returns their bytes.
  // An expert sees too few rows for statistics of its own, so all share those of the layer; that leaves out their down
  // matrices, each of which has another input.
  uint64_t list_tensors(int layer) {
    uint64_t bytes = 0;
    for (size_t index = 0; index < tensors_.size(); ++index) {
      const TensorSpec& tensor = tensors_[index];
      if (tensor.layer != layer) continue;
      bytes += entries_[index].size;
      const std::optional<MatrixLayout>& layout = entries_[index].matrix;
      if (!layout || layout->encoding != Encoding::kQ4 || tensor.kind == "ffn.experts.down") {
        plain_.push_back(index);
      } else {
        awaiting_input_[tensor.expert >= 0 ? WatchedBackend::kExperts : tensor.name].push_back(index);
      }
    }
    return bytes;
  }

  void run_layer(int index, uint64_t work) {
    PagePool pages(backend_);
    WeightLoader weights(backend_, wide_, "layers." + std::to_string(index) + ".");
    Layer layer(BlockParts{backend_, pages, spec_, index, weights});
    PassRows rows(backend_, spec_);
    Activations scratch;
    for (size_t sample = 0; sample < samples_.size(); ++sample) {
      std::vector<std::unique_ptr<MixerState>> states;
      states.push_back(layer.mixer().new_state());
      Sequence sequence(std::move(states));
      const PassItem item{.sequence = &sequence, .prompt = samples_[sample]};
      rows.lay_out({&item, 1});
      layer.forward(rows, 0, residuals_[sample].data(), scratch);
      advance(work / samples_.size());
    }
  }

  void learn_head_inputs() {
    std::vector<float> norm(spec_.width);
    wide_.file().read_at(wide_.entry("norm").offset, std::as_writable_bytes(std::span(norm)));
    for (size_t sample = 0; sample < samples_.size(); ++sample) {
      learn({{"head"},
             spec_.width,
             backend_.view(residuals_[sample].data(), samples_[sample].size() * spec_.width),
             norm});
      advance(0);
    }
  }

  void learn(const WatchedBackend::Inputs& inputs) {
    std::vector<size_t> entries;
    for (const std::string& name : inputs.matrices) {
      if (auto node = awaiting_input_.extract(name))
        entries.insert(entries.end(), node.mapped().begin(), node.mapped().end());
    }
    if (!entries.empty()) shared_inputs_.emplace(inputs.matrices, SharedInput{InputStatistics(inputs.cols), entries});
    const auto shared = shared_inputs_.find(inputs.matrices);
    if (shared == shared_inputs_.end()) return;
    for (size_t first = 0; first < inputs.rows.size(); first += inputs.cols) {
      shared->second.statistics.add(inputs.rows.subspan(first, inputs.cols), inputs.norm);
    }
  }

  void write_tensors() {
    while (!shared_inputs_.empty()) {
      SharedInput shared = std::move(shared_inputs_.extract(shared_inputs_.begin()).mapped());
      const MatrixLayout layout = entries_[shared.entries.front()].matrix.value_or(MatrixLayout{});
      const ErrorCost cost = std::move(shared.statistics).into_cost(layout.rotation.value_or(0));
      requantizer_.write(shared.entries, &cost);
    }
    // Nothing is applied to an embedding, which is only looked up.
    for (const auto& [name, entries] : awaiting_input_) plain_.insert(plain_.end(), entries.begin(), entries.end());
    requantizer_.write(plain_, nullptr);
    awaiting_input_.clear();
    plain_.clear();
  }

  const PackedFile& wide_;
  const ModelSpec& spec_;
  const std::vector<std::vector<TokenId>>& samples_;
  const std::vector<PackedEntry>& entries_;
  std::vector<TensorSpec> tensors_;
  const std::function<void(double)>& on_progress_;
  uint64_t total_work_ = 0;
  uint64_t work_done_ = 0;
  WatchedBackend backend_;
  Requantizer requantizer_;
  std::vector<GrowingArray<float>> residuals_;  // Of each sample, as the next layer will read it.
  // The current layer's entries, each in one of these.
  std::map<std::string, std::vector<size_t>> awaiting_input_;
  std::map<std::vector<std::string>, SharedInput> shared_inputs_;
  std::vector<size_t> plain_;
};

}  // namespace

void write_calibrated_tensors(const PackedFile& wide, const ModelSpec& spec,
                              const std::vector<std::vector<TokenId>>& samples, PackedWriter& writer,
                              const std::function<void(double)>& on_progress) {
  Calibrator(wide, spec, samples, writer, on_progress).run();
}

}  // namespace coppice
