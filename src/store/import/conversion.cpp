#include "store/import/conversion.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "format/checksum.h"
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

uint64_t checksum_in_place(const SourceRange& range, std::span<const std::byte> bytes) {
  return checksum(bytes, (uint64_t{range.input} << 48) + range.begin);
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
        reads_(order_reads(inputs, jobs)),
        queue_(most_weights_in_a_job(jobs, writer.header()) * kTaskBytesPerWeight, meter) {}

  void run() {
    const uint64_t total = total_bytes_of(reads_);
    skip_finished_jobs();
    journal_.keep_first(slot_);
    done_bytes_ = total - total_bytes_of(reads_);
    meter_.start(total, done_bytes_);
    while (next_ < reads_.size()) read_from_one_input();
    queue_.finish();
    if (check_.balance != 0) {
      fail(ErrorKind::kCorrupt, "{} or another shard does not match its published SHA-256: two reads of a range differ",
           inputs_.front().origin);
    }
  }

 private:
  void skip_finished_jobs() {
    std::vector<bool> finished(jobs_.size());
    size_t reached = 0;
    for (size_t index = 0; index < reads_.size(); ++index) {
      const PlannedRead& read = reads_[index];
      if (!read.ends_job) continue;
      if (!adopt(jobs_[read.job])) break;
      finished[read.job] = true;
      reached = index + 1;
    }
    std::vector<PlannedRead> left;
    for (size_t index = 0; const PlannedRead& read : reads_) {
      if (index++ >= reached || (read.job != PlannedRead::kNoJob && !finished[read.job])) left.push_back(read);
    }
    reads_ = std::move(left);
  }

  bool adopt(const ConversionJob& job) {
    meter_.beat();
    Journal::SourceCheck check;
    for (size_t piece = 0; piece < job.pieces; ++piece) {
      const std::optional<Journal::Record> record = journal_.read(slot_ + piece);
      if (!record || !writer_.adopt_piece(job.entry, job.first_piece + piece, record->piece_checksum)) return false;
      check = record->source;
    }
    slot_ += job.pieces;
    check_ = check;
    return true;
  }

  void read_from_one_input() {
    const size_t input = reads_[next_].input;
    std::vector<ByteRange> ranges;
    for (const PlannedRead& read : std::span(reads_).subspan(next_)) {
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

  // Uses bytes up to the end of the next read, and returns how many.
  size_t take(std::span<const std::byte> bytes) {
    const PlannedRead& read = reads_[next_];
    bytes = bytes.first(std::min<uint64_t>(bytes.size(), read.end - read.begin - taken_));
    if (read.is_hashed()) check_.hash.update(bytes);
    if (read.check == PlannedRead::Check::kEcho) echo_.insert(echo_.end(), bytes.begin(), bytes.end());
    if (read.job != PlannedRead::kNoJob) {
      std::vector<std::byte>& part =
          gathered_.try_emplace(read.job, jobs_[read.job].ranges.size()).first->second[read.part];
      part.reserve(read.end - read.begin);
      part.insert(part.end(), bytes.begin(), bytes.end());
    }
    taken_ += bytes.size();
    done_bytes_ += bytes.size();
    if (taken_ == read.end - read.begin) {
      finish_read(read);
      taken_ = 0;
      ++next_;
    }
    return bytes.size();
  }

  void finish_read(const PlannedRead& read) {
    if (read.check == PlannedRead::Check::kEcho) check_.balance -= checksum_in_place(read, std::exchange(echo_, {}));
    if (const ConversionInput& input = inputs_[read.input]; read.is_hashed() && read.end == input.file->size()) {
      std::exchange(check_.hash, {}).expect(input.file->sha256(), input.origin);
    }
    if (read.ends_job) submit(jobs_[read.job], std::move(gathered_.extract(read.job).mapped()));
  }

  void submit(const ConversionJob& job, JobBytes bytes) {
    // Only now, because a resumed pull reads these ranges again for every job that had not ended.
    for (size_t part = 1; part < job.ranges.size(); ++part) {
      const SourceRange& range = job.ranges[part];
      if (!inputs_[range.input].file->sha256().empty()) check_.balance += checksum_in_place(range, bytes[part]);
    }
    queue_.submit([this, &job, slot = slot_, check = check_, in = std::move(bytes)]() mutable {
      const PackedEntry& entry = writer_.header().entries[job.entry];
      std::vector<std::byte> out(output_bytes_of(job, entry));
      converter_(job, in, out);
      for (size_t index = 0; index < job.pieces; ++index) {
        const size_t piece = job.first_piece + index;
        const auto part = std::span(out).subspan(index * entry.piece_bytes, entry.piece_size(piece));
        journal_.write(slot + index, {writer_.write_piece(job.entry, piece, part), check});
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
  std::vector<PlannedRead> reads_;
  size_t next_ = 0;     // Of the reads,
  uint64_t taken_ = 0;  // and how many of its bytes have arrived.
  size_t slot_ = 0;     // The journal's next.
  uint64_t done_bytes_ = 0;
  Journal::SourceCheck check_;
  std::vector<std::byte> echo_;
  std::map<size_t, JobBytes> gathered_;
  WorkQueue queue_;  // Last, so that its tasks end before what they use.
};

}  // namespace

void convert_files(const std::vector<ConversionInput>& inputs, const std::vector<ConversionJob>& jobs,
                   const JobConverter& converter, PackedWriter& writer, const Journal& journal, Meter& meter) {
  Conversion(inputs, jobs, converter, writer, journal, meter).run();
}

}  // namespace coppice
