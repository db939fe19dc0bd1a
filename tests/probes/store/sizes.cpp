// probe_sizes CONFIG prints the figures of a catalogue entry for a checkpoint of 16-bit floats.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "model/family.h"
#include "store/fit.h"

int main(int argc, char** argv) {
  using namespace coppice;
  if (argc != 2) return 2;
  const ImportPlan plan = plan_import(parse_json(read_file(argv[1], size_t{1} << 20), argv[1]), argv[1]);
  const ModelSpec& spec = plan.spec;
  uint64_t download = 0;
  for (const TensorSpec& tensor : plan.tensors) download += uint64_t{2} * tensor.rows * tensor.cols;
  const ModelSize size = model_size(spec, Encoding::kQ4);
  const auto megabytes = [](uint64_t bytes) { return ceil_div(bytes, uint64_t{1'000'000}); };
  fmt::print(R"({{"download_mb": {}, "resident_mb": {}, "expert_mb": {}, "shape": [{}, {}, {}]}})"
             "\n",
             megabytes(download), megabytes(size.resident), megabytes(size.experts), spec.vocab, spec.width,
             spec.layers.size());
}
