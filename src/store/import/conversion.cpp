#include "store/import/conversion.h"

#include <algorithm>
#include <utility>

#include "store/import/work_queue.h"

namespace coppice {
namespace {

// A task holds its input, the same values as floats, and its output.
constexpr uint64_t kTaskBytesPerInputByte = 4;

struct ReadPosition {
  size_t input = 0;
  size_t piece = 0;  // The next of that input.
  size_t slot = 0;   // The same piece, counted over all inputs.
  uint64_t offset = 0;
  Sha256 hash;  // Of that input up to the offset.
};

// Never moves on from an input unless the next has a finished piece: only that shows that its hash was checked.
ReadPosition adopt_finished_pieces(const std::vector<ConversionInput>& inputs, PackedWriter& writer,
                                   const Journal& journal, Meter& meter) {
  ReadPosition position;
  for (size_t input = 0; input < inputs.size(); ++input) {
    for (size_t index = 0; index < inputs[input].pieces.size(); ++index) {
      meter.beat();
      const SourcePiece& piece = inputs[input].pieces[index];
      const std::optional<Journal::Record> record = journal.read(position.slot);
      if (!record || !writer.adopt_piece(piece.entry, piece.piece, record->piece_checksum)) return position;
      position = {input, index + 1, position.slot + 1, piece.end, record->source_hash};
    }
  }
  return position;
}

uint64_t largest_source_piece(const std::vector<ConversionInput>& inputs) {
  uint64_t largest = 0;
  for (const ConversionInput& input : inputs) {
    for (const SourcePiece& piece : input.pieces) largest = std::max(largest, piece.end - piece.begin);
  }
  return largest;
}

class Conversion {
 public:
  Conversion(const std::vector<ConversionInput>& inputs, const PieceConverter& converter, PackedWriter& writer,
             const Journal& journal, Meter& meter)
      : inputs_(inputs),
        converter_(converter),
        writer_(writer),
        journal_(journal),
        meter_(meter),
        queue_(largest_source_piece(inputs) * kTaskBytesPerInputByte, meter) {}

  void run() {
    at_ = adopt_finished_pieces(inputs_, writer_, journal_, meter_);
    journal_.keep_first(at_.slot);
    meter_.start(bytes_before(inputs_.size()), bytes_before(at_.input) + at_.offset);
    for (; at_.input < inputs_.size(); at_ = {at_.input + 1, 0, at_.slot, 0, Sha256()}) read_input();
    queue_.finish();
  }

 private:
  uint64_t bytes_before(size_t input) const {
    uint64_t bytes = 0;
    for (size_t index = 0; index < input; ++index) bytes += inputs_[index].file->size();
    return bytes;
  }

  void read_input() {
    const ConversionInput& input = inputs_[at_.input];
    const std::string digest = input.file->sha256();
    const uint64_t earlier_bytes = bytes_before(at_.input);
    const ByteSink sink = [&](std::span<const std::byte> bytes) {
      while (!bytes.empty()) {
        bytes = bytes.subspan(take(input, bytes, !digest.empty()));
        meter_.reach(earlier_bytes + at_.offset);
      }
    };
    if (!digest.empty()) {
      input.file->stream(at_.offset, input.file->size(), sink);
      at_.hash.expect(digest, input.origin);
      return;
    }
    // With no hash to feed, only runs of pieces are read.
    while (at_.piece < input.pieces.size()) {
      size_t last = at_.piece;
      while (last + 1 < input.pieces.size() && input.pieces[last + 1].begin == input.pieces[last].end) ++last;
      at_.offset = input.pieces[at_.piece].begin;
      input.file->stream(at_.offset, input.pieces[last].end, sink);
    }
  }

  // Uses bytes up to the next edge of a piece, and returns how many.
  size_t take(const ConversionInput& input, std::span<const std::byte> bytes, bool hashing) {
    const SourcePiece* piece = at_.piece < input.pieces.size() ? &input.pieces[at_.piece] : nullptr;
    const bool inside = piece != nullptr && at_.offset >= piece->begin;
    const uint64_t edge = piece == nullptr ? input.file->size() : inside ? piece->end : piece->begin;
    bytes = bytes.first(std::min<uint64_t>(bytes.size(), edge - at_.offset));
    if (hashing) at_.hash.update(bytes);
    at_.offset += bytes.size();
    if (inside) {
      gathered_.reserve(piece->end - piece->begin);
      gathered_.insert(gathered_.end(), bytes.begin(), bytes.end());
      if (at_.offset == piece->end) submit(*piece);
    }
    return bytes.size();
  }

  void submit(const SourcePiece& piece) {
    queue_.submit([this, piece, slot = at_.slot, hash = at_.hash, in = std::exchange(gathered_, {})] {
      std::vector<std::byte> out(writer_.header().entries[piece.entry].piece_size(piece.piece));
      converter_(piece, in, out);
      journal_.write(slot, {writer_.write_piece(piece.entry, piece.piece, out), hash});
    });
    ++at_.piece;
    ++at_.slot;
  }

  const std::vector<ConversionInput>& inputs_;
  const PieceConverter& converter_;
  PackedWriter& writer_;
  const Journal& journal_;
  Meter& meter_;
  ReadPosition at_;
  std::vector<std::byte> gathered_;
  WorkQueue queue_;  // Last, so that its tasks end before what they use.
};

}  // namespace

void convert_files(const std::vector<ConversionInput>& inputs, const PieceConverter& converter, PackedWriter& writer,
                   const Journal& journal, Meter& meter) {
  Conversion(inputs, converter, writer, journal, meter).run();
}

}  // namespace coppice
