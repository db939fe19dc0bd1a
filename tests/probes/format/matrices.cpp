// probe_matrices MODEL writes, for each tensor, a line "NAME ENCODING ROWS COLS" and then its f32 values.
#include <cstdio>

#include "format/packed_file.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const coppice::PackedFile file(argv[1]);
  for (const auto& [name, entry] : file.entries()) {
    if (name == "info" || name == "tokenizer" || name == "source_stamp") continue;
    const std::string bytes = file.read(name);
    if (name.ends_with("_signs")) {
      std::printf("%s signs 1 %zu\n", name.c_str(), bytes.size() * 8);
      for (size_t i = 0; i < bytes.size() * 8; ++i) {
        const float sign = (bytes[i / 8] >> i % 8 & 1) != 0 ? -1 : 1;
        std::fwrite(&sign, sizeof sign, 1, stdout);
      }
      continue;
    }
    if (!entry.matrix) {
      std::printf("%s f32 1 %zu\n", name.c_str(), bytes.size() / sizeof(float));
      std::fwrite(bytes.data(), 1, bytes.size(), stdout);
      continue;
    }
    const coppice::MatrixLayout& layout = *entry.matrix;
    std::printf("%s %s%s %d %d\n", name.c_str(), std::string(to_string(layout.encoding)).c_str(),
                layout.rotation ? "-rotated" : "", layout.rows, layout.cols);
    std::vector<float> values(layout.cols);
    for (int row = 0; row < layout.rows; ++row) {
      unpack_row(layout, reinterpret_cast<const std::byte*>(bytes.data()), row, values);
      std::fwrite(values.data(), sizeof(float), values.size(), stdout);
    }
  }
}
