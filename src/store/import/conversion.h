#pragma once

#include <vector>

#include "store/import/importer.h"

namespace coppice {

// The bytes of a source file that become one piece of a packed entry.
struct SourcePiece {
  uint64_t begin;
  uint64_t end;
  size_t entry;
  size_t piece;
};

struct ConversionInput {
  SourceFile* file;
  std::string origin;
  std::vector<SourcePiece> pieces;  // In file order, not empty and not overlapping.
};

// Fills `out`, which has the packed piece's size. Runs on many threads at once.
using PieceConverter = std::function<void(const SourcePiece&, std::span<const std::byte> in, std::span<std::byte> out)>;

// Reads each file once, front to back, converting pieces as they arrive and writing them to their places. A file with
// a published SHA-256 is hashed on the way, and a mismatch is kCorrupt. Starts after the last piece that the journal
// and the output agree on.
void convert_files(const std::vector<ConversionInput>& inputs, const PieceConverter& converter, PackedWriter& writer,
                   const Journal& journal, Meter& meter);

}  // namespace coppice
