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
        order_(order_reads(inputs, jobs)),
        reads_(std::move(order_.reads)),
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
  using SharedBytes = std::shared_ptr<std::vector<std::byte>>;

  // An extent that was read aside, until the last job that needs it.
  struct Aside {
    size_t jobs_left = 0;
    SharedBytes bytes;
    uint64_t checksum = 0;  // 0 if its file has no published SHA-256.
  };

  std::span<const size_t> jobs_ended_by(const PlannedRead& read) const {
    if (read.is_aside || read.extent == PlannedRead::kNoExtent) return {};
    return order_.extents[read.extent].leads;
  }

  void skip_finished_jobs() {
    size_t reached = 0;
    for (size_t index = 0; index < reads_.size(); ++index) {
      if (jobs_ended_by(reads_[index]).empty()) continue;
      if (!adopt(jobs_ended_by(reads_[index]))) break;
      reached = index + 1;
    }
    for (const PlannedRead& read : std::span(reads_).subspan(reached)) {
      for (const size_t job : jobs_ended_by(read)) {
        for (const size_t extent : order_.side_extents(jobs_[job])) asides_[extent].jobs_left += 1;
      }
    }
    std::vector<PlannedRead> left;
    for (size_t index = 0; const PlannedRead& read : reads_) {
      if (index++ >= reached || (read.is_aside && asides_.contains(read.extent))) left.push_back(read);
    }
    reads_ = std::move(left);
  }

  // All of them or none.
  bool adopt(std::span<const size_t> jobs) {
    meter_.beat();
    Journal::SourceCheck check;
    size_t slot = slot_;
    for (const size_t index : jobs) {
      const ConversionJob& job = jobs_[index];
      for (size_t piece = 0; piece < job.pieces; ++piece) {
        const std::optional<Journal::Record> record = journal_.read(slot++);
        if (!record || !writer_.adopt_piece(job.entry, job.first_piece + piece, record->piece_checksum)) return false;
        check = record->source;
      }
    }
    slot_ = slot;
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
    if (read.is_hashed) check_.hash.update(bytes);
    if (read.extent != PlannedRead::kNoExtent) {
      arriving_.reserve(read.end - read.begin);
      arriving_.insert(arriving_.end(), bytes.begin(), bytes.end());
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
    const ConversionInput& input = inputs_[read.input];
    if (read.is_hashed && read.end == input.file->size()) {
      std::exchange(check_.hash, {}).expect(input.file->sha256(), input.origin);
    }
    if (read.extent == PlannedRead::kNoExtent) return;
    const SourceExtent& extent = order_.extents[read.extent];
    const auto bytes = std::make_shared<std::vector<std::byte>>(std::exchange(arriving_, {}));
    const bool is_compared = !extent.sides.empty() && !input.file->sha256().empty();
    const uint64_t sum = is_compared ? checksum_in_place(read, *bytes) : 0;
    if (read.is_aside) {
      asides_.at(read.extent).bytes = bytes;
      asides_.at(read.extent).checksum = sum;
      return;
    }
    check_.balance -= sum * extent.sides.size();
    for (const size_t job : extent.leads) submit(jobs_[job], {{read.extent, bytes}});
  }

  JobBytes bytes_for(const ConversionJob& job, const std::map<size_t, SharedBytes>& extents) const {
    JobBytes in;
    for (const SourceRange& range : job.ranges) {
      const size_t index = order_.extent_of(range);
      const auto bytes =
          std::span(*extents.at(index)).subspan(range.begin - order_.extents[index].begin, range.end - range.begin);
      if (job.borrows) {
        in.borrowed.emplace_back(bytes);
      } else {
        in.emplace_back(bytes.begin(), bytes.end());
      }
    }
    return in;
  }

  void submit(const ConversionJob& job, std::map<size_t, SharedBytes> extents) {
    for (const size_t extent : order_.side_extents(job)) {
      Aside& aside = asides_.at(extent);
      extents[extent] = aside.bytes;
      // Only now, because a resumed pull reads the extent again for every job that had not ended.
      check_.balance += aside.checksum;
      if (--aside.jobs_left == 0) asides_.erase(extent);
    }
    queue_.submit([this, &job, slot = slot_, check = check_, held = std::move(extents)]() mutable {
      JobBytes in = bytes_for(job, held);
      if (!job.borrows) held.clear();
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
  ReadOrder order_;
  std::vector<PlannedRead> reads_;
  size_t next_ = 0;     // Of the reads,
  uint64_t taken_ = 0;  // and how many of its bytes have arrived.
  size_t slot_ = 0;     // The journal's next.
  uint64_t done_bytes_ = 0;
  Journal::SourceCheck check_;
  std::vector<std::byte> arriving_;  // Of the next read.
  std::map<size_t, Aside> asides_;   // By extent.
  WorkQueue queue_;                  // Last, so that its tasks end before what they use.
};

}  // namespace

void convert_files(const std::vector<ConversionInput>& inputs, const std::vector<ConversionJob>& jobs,
                   const JobConverter& converter, PackedWriter& writer, const Journal& journal, Meter& meter) {
  Conversion(inputs, jobs, converter, writer, journal, meter).run();
}

}  // namespace coppice
