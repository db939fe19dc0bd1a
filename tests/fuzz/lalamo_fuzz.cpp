// Reads the input as lalamo's config.json, and as the header of a file with a matrix "m" whose 32-bit words are all 1.

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "model/families/lalamo.h"
#include "store/import/lalamo_file.h"

namespace coppice {
namespace {

constexpr uint64_t kFuzzRows = 32;
constexpr uint64_t kFuzzCols = 64;
constexpr uint64_t kMostDataBytes = 1 << 16;

// Its length is the one that the header calls for, so that mutations get past that check.
class HeaderFile final : public SourceFile {
 public:
  explicit HeaderFile(std::string_view header) {
    const uint64_t size = header.size();
    uint64_t data = 0;
    for (const nlohmann::json& tensor : parse_json_table(header, "input")) {
      const auto offsets = tensor.find("data_offsets");
      if (offsets == tensor.end()) continue;
      for (const nlohmann::json& offset : *offsets) {
        if (offset.is_number_unsigned()) data = std::max(data, std::min(offset.get<uint64_t>(), kMostDataBytes));
      }
    }
    bytes_.append(reinterpret_cast<const char*>(&size), sizeof size).append(header);
    for (uint64_t i = 0; i < data; ++i) bytes_ += i % 4 == 0 ? '\1' : '\0';
  }

  uint64_t size() const override { return bytes_.size(); }
  std::string sha256() const override { return {}; }
  void stream(const std::vector<ByteRange>& ranges, const ByteSink& sink) override {
    for (const auto [begin, end] : ranges) sink(part({0, begin, end}));
  }

  std::span<const std::byte> part(const SourceRange& range) const {
    if (range.begin > range.end || range.end > bytes_.size()) std::abort();
    return std::as_bytes(std::span(bytes_)).subspan(range.begin, range.end - range.begin);
  }

 private:
  std::string bytes_;
};

void fuzz_config(std::string_view input) {
  const Json config = parse_json(input, "input");
  if (is_lalamo_config(config)) plan_lalamo_import(config, "input");
}

void fuzz_matrix(std::string_view input) {
  HeaderFile file(input);
  const LalamoMatrix matrix = LalamoFile(file, "input", 0).matrix("m", kFuzzRows, kFuzzCols, true);
  const RowRun run{3, kFuzzRows - 3};
  const std::vector<SourceRange> announced = matrix.weight_ranges(run);
  matrix.read_weights(run, [&](const SourceRange& range) {
    if (std::ranges::count(announced, range) == 0) std::abort();
    return file.part(range);
  });
}

}  // namespace
}  // namespace coppice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  for (const auto fuzz : {coppice::fuzz_config, coppice::fuzz_matrix}) {
    try {
      fuzz({reinterpret_cast<const char*>(data), size});
    } catch (const coppice::Error&) {
      // A refusal is the right answer to most inputs.
    }
  }
  return 0;
}
