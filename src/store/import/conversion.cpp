#include "store/import/conversion.h"

#include <algorithm>
#include <map>
#include <utility>

#include "store/import/work_queue.h"

namespace coppice {
namespace {

// A task holds its input, the same values as floats, and its output.
constexpr uint64_t kTaskBytesPerWeight = 8;

uint64_t output_bytes_of(const ConversionJob& job, const PackedEntry& entry) {
  return std::min(entry.size - job.first_piece * entry.piece_bytes, job.pieces * entry.piece_bytes);
}

uint64_t most_weights_in_a_job(const std::vector<ConversionJob>& jobs, const PackedHeader& header) {
  uint64_t most = 0;
  for (const ConversionJob& job : jobs) {
    const PackedEntry& entry = header.entries[job.entry];
    const uint64_t bytes = output_bytes_of(job, entry);
    most = std::max(most, entry.matrix ? bytes / entry.matrix->tile_bytes() * kTileRows * entry.matrix->cols
                                       : bytes / sizeof(float));
  }
  return most;
}

uint64_t total_bytes_of(const std::vector<PlannedRead>& reads) {
  uint64_t bytes = 0;
  for (const PlannedRead& read : reads) bytes += read.end - read.begin;
  return bytes;
}

class Conversion {
 public:
  Conversion(const std::vector<ConversionInput>& inputs, const std::vector<ConversionJob>& jobs,
             const JobConverter& converter, PackedWriter& writer, const Journal& journal, Meter& meter)
      : inputs_(inputs),
        jobs_(jobs),
        converter_(converter),
        writer_(writer),
        journal_(journal),
        meter_(meter),
        order_(order_reads(inputs, jobs)),
        queue_(most_weights_in_a_job(jobs, writer.header()) * kTaskBytesPerWeight, meter) {}

  void run() {
    const uint64_t total = total_bytes_of(order_.reads);
    skip_finished_jobs();
    journal_.keep_first(slot_);
    done_bytes_ = total - total_bytes_of(order_.reads);
    meter_.start(total, done_bytes_);
    while (next_ < order_.reads.size()) read_from_one_input();
    finish_input();
    queue_.finish();
  }

 private:
  // The input of the last finished job stays the current one: only a later job would show that its hash was checked.
  void skip_finished_jobs() {
    std::vector<bool> finished(jobs_.size());
    size_t reached = 0;
    for (size_t index = 0; index < order_.reads.size(); ++index) {
      const PlannedRead& read = order_.reads[index];
      if (!read.ends_job) continue;
      if (!adopt(jobs_[read.job])) break;
      finished[read.job] = true;
      input_ = read.input;
      reached = index + 1;
    }
    std::vector<PlannedRead> left;
    for (size_t index = 0; const PlannedRead& read : order_.reads) {
      if (index++ >= reached || (read.job != PlannedRead::kNoJob && !finished[read.job])) left.push_back(read);
    }
    order_.reads = std::move(left);
  }

  bool adopt(const ConversionJob& job) {
    meter_.beat();
    Sha256 hash;
    for (size_t piece = 0; piece < job.pieces; ++piece) {
      const std::optional<Journal::Record> record = journal_.read(slot_ + piece);
      if (!record || !writer_.adopt_piece(job.entry, job.first_piece + piece, record->piece_checksum)) return false;
      hash = record->source_hash;
    }
    slot_ += job.pieces;
    hash_ = hash;
    return true;
  }

  void read_from_one_input() {
    const size_t input = order_.reads[next_].input;
    if (input_ != input) finish_input();
    input_ = input;
    std::vector<ByteRange> ranges;
    for (const PlannedRead& read : std::span(order_.reads).subspan(next_)) {
      if (read.input != input) break;
      if (ranges.empty() || ranges.back().end != read.begin) ranges.push_back({read.begin, read.end});
      ranges.back().end = read.end;
    }
    inputs_[input].file->stream(ranges, [&](std::span<const std::byte> bytes) {
      while (!bytes.empty()) {
        bytes = bytes.subspan(take(bytes));
        meter_.reach(done_bytes_);
      }
    });
  }

  void finish_input() {
    if (input_ && order_.hashed[*input_]) hash_.expect(inputs_[*input_].file->sha256(), inputs_[*input_].origin);
    hash_ = Sha256();
  }

  // Uses bytes up to the end of the next read, and returns how many.
  size_t take(std::span<const std::byte> bytes) {
    PlannedRead& read = order_.reads[next_];
    bytes = bytes.first(std::min<uint64_t>(bytes.size(), read.end - read.begin));
    if (order_.hashed[read.input]) hash_.update(bytes);
    if (read.job != PlannedRead::kNoJob) {
      std::vector<std::byte>& part =
          gathered_.try_emplace(read.job, jobs_[read.job].ranges.size()).first->second[read.part];
      part.reserve(part.size() + (read.end - read.begin));
      part.insert(part.end(), bytes.begin(), bytes.end());
    }
    read.begin += bytes.size();
    done_bytes_ += bytes.size();
    if (read.begin == read.end) {
      if (read.ends_job) submit(jobs_[read.job], std::move(gathered_.extract(read.job).mapped()));
      ++next_;
    }
    return bytes.size();
  }

  void submit(const ConversionJob& job, JobBytes bytes) {
    queue_.submit([this, &job, slot = slot_, hash = hash_, in = std::move(bytes)]() mutable {
      const PackedEntry& entry = writer_.header().entries[job.entry];
      std::vector<std::byte> out(output_bytes_of(job, entry));
      converter_(job, in, out);
      for (size_t index = 0; index < job.pieces; ++index) {
        const size_t piece = job.first_piece + index;
        const auto part = std::span(out).subspan(index * entry.piece_bytes, entry.piece_size(piece));
        journal_.write(slot + index, {writer_.write_piece(job.entry, piece, part), hash});
      }
    });
    slot_ += job.pieces;
  }

  const std::vector<ConversionInput>& inputs_;
  const std::vector<ConversionJob>& jobs_;
  const JobConverter& converter_;
  PackedWriter& writer_;
  const Journal& journal_;
  Meter& meter_;
  ReadOrder order_;
  size_t next_ = 0;  // Of the reads. Its start moves up as its bytes arrive.
  size_t slot_ = 0;  // The journal's next.
  uint64_t done_bytes_ = 0;
  std::optional<size_t> input_;
  Sha256 hash_;  // Of that input so far.
  std::map<size_t, JobBytes> gathered_;
  WorkQueue queue_;  // Last, so that its tasks end before what they use.
};

}  // namespace

void convert_files(const std::vector<ConversionInput>& inputs, const std::vector<ConversionJob>& jobs,
                   const JobConverter& converter, PackedWriter& writer, const Journal& journal, Meter& meter) {
  Conversion(inputs, jobs, converter, writer, journal, meter).run();
}

}  // namespace coppice
