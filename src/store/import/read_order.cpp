#include "store/import/read_order.h"

#include <algorithm>
#include <utility>

namespace coppice {
namespace {

constexpr uint64_t kAsideBatchBytes = uint64_t{16} << 20;
constexpr uint64_t kMaxPaddingBytes = 63;

void sort_by_place(std::vector<PlannedRead>& reads) {
  std::ranges::sort(reads, {}, [](const PlannedRead& read) { return std::pair(read.input, read.begin); });
}

class ReadPlanner {
 public:
  using Check = PlannedRead::Check;

  ReadPlanner(const std::vector<ConversionInput>& inputs, const std::vector<ConversionJob>& jobs)
      : inputs_(inputs), jobs_(jobs), hashed_to_(inputs.size()) {}

  std::vector<PlannedRead> plan() {
    const std::vector<PlannedRead> in_order = reads_in_file_order();
    for (size_t next = 0; next < in_order.size();) {
      const size_t end = next + add_asides(std::span(in_order).subspan(next));
      for (; next < end; ++next) {
        const PlannedRead& read = in_order[next];
        add(read);
        const bool ends_file = next + 1 == in_order.size() || in_order[next + 1].input != read.input;
        if (ends_file && read.is_hashed()) hash_up_to(read.input, inputs_[read.input].file->size());
      }
    }
    return std::move(reads_);
  }

 private:
  Check if_published(const SourceRange& range, Check check) const {
    return inputs_[range.input].file->sha256().empty() ? Check::kNone : check;
  }

  // Each job's first range, and the echoes of its others.
  std::vector<PlannedRead> reads_in_file_order() const {
    std::vector<PlannedRead> reads;
    for (size_t job = 0; job < jobs_.size(); ++job) {
      const std::vector<SourceRange>& ranges = jobs_[job].ranges;
      reads.push_back({ranges.front(), job, 0, true, if_published(ranges.front(), Check::kHash)});
      for (const SourceRange& range : std::span(ranges).subspan(1)) {
        const PlannedRead echo{range, PlannedRead::kNoJob, 0, false, if_published(range, Check::kEcho)};
        if (echo.is_hashed()) reads.push_back(echo);
      }
    }
    sort_by_place(reads);
    return reads;
  }

  // Adds a batch of the other ranges of the jobs that come next. Returns how many of `coming` it serves.
  size_t add_asides(std::span<const PlannedRead> coming) {
    std::vector<PlannedRead> asides;
    size_t served = 0;
    for (uint64_t bytes = 0; served < coming.size() && bytes < kAsideBatchBytes; ++served) {
      const size_t job = coming[served].job;
      for (size_t part = 1; job != PlannedRead::kNoJob && part < jobs_[job].ranges.size(); ++part) {
        const SourceRange& range = jobs_[job].ranges[part];
        asides.push_back({range, job, part, false, if_published(range, Check::kAside)});
        bytes += range.end - range.begin;
      }
    }
    sort_by_place(asides);
    for (const PlannedRead& aside : asides) add(aside);
    return served;
  }

  void add(const PlannedRead& read) {
    if (read.is_hashed()) {
      hash_up_to(read.input, read.begin);
      hashed_to_[read.input] = read.end;
    } else if (!reads_.empty() && reads_.back().input == read.input) {
      const uint64_t reached = reads_.back().end;
      if (reached < read.begin && read.begin <= reached + kMaxPaddingBytes)
        reads_.push_back({{read.input, reached, read.begin}});
    }
    reads_.push_back(read);
  }

  void hash_up_to(size_t input, uint64_t end) {
    const uint64_t begin = std::exchange(hashed_to_[input], end);
    if (begin < end) reads_.push_back({{input, begin, end}, PlannedRead::kNoJob, 0, false, Check::kHash});
  }

  const std::vector<ConversionInput>& inputs_;
  const std::vector<ConversionJob>& jobs_;
  std::vector<uint64_t> hashed_to_;  // For each input.
  std::vector<PlannedRead> reads_;
};

}  // namespace

std::vector<PlannedRead> order_reads(const std::vector<ConversionInput>& inputs,
                                     const std::vector<ConversionJob>& jobs) {
  return ReadPlanner(inputs, jobs).plan();
}

}  // namespace coppice
