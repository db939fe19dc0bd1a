#include "store/import/read_order.h"

#include <algorithm>
#include <utility>

namespace coppice {
namespace {

constexpr uint64_t kAsideBatchBytes = uint64_t{16} << 20;
constexpr uint64_t kMaxPaddingBytes = 63;

std::pair<size_t, uint64_t> place_in_files(const SourceRange& range) { return {range.input, range.begin}; }

std::vector<SourceExtent> joined_ranges(const std::vector<ConversionJob>& jobs) {
  std::vector<SourceRange> ranges;
  for (const ConversionJob& job : jobs) ranges.insert(ranges.end(), job.ranges.begin(), job.ranges.end());
  std::ranges::sort(ranges, {}, place_in_files);
  std::vector<SourceExtent> extents;
  for (const SourceRange& range : ranges) {
    if (extents.empty() || extents.back().input != range.input || extents.back().end <= range.begin) {
      extents.push_back({range});
    }
    extents.back().end = std::max(extents.back().end, range.end);
  }
  return extents;
}

class ReadPlanner {
 public:
  ReadPlanner(const std::vector<ConversionInput>& inputs, const std::vector<ConversionJob>& jobs)
      : inputs_(inputs),
        jobs_(jobs),
        order_{joined_ranges(jobs), {}},
        hashed_to_(inputs.size()),
        is_read_aside_(order_.extents.size()) {
    for (size_t job = 0; job < jobs.size(); ++job) {
      order_.extents[order_.extent_of(jobs[job].ranges.front())].leads.push_back(job);
      for (const size_t extent : order_.side_extents(jobs[job])) order_.extents[extent].sides.push_back(job);
    }
  }

  ReadOrder plan() && {
    const std::vector<PlannedRead> in_order = reads_in_file_order();
    for (size_t next = 0; next < in_order.size();) {
      const size_t end = next + add_asides(std::span(in_order).subspan(next));
      for (; next < end; ++next) {
        const PlannedRead& read = in_order[next];
        add(read);
        const bool ends_file = next + 1 == in_order.size() || in_order[next + 1].input != read.input;
        if (ends_file && read.is_hashed) hash_up_to(read.input, inputs_[read.input].file->size());
      }
    }
    return std::move(order_);
  }

 private:
  std::vector<PlannedRead> reads_in_file_order() const {
    std::vector<PlannedRead> reads;
    for (size_t index = 0; index < order_.extents.size(); ++index) {
      const SourceExtent& extent = order_.extents[index];
      const bool is_hashed = !inputs_[extent.input].file->sha256().empty();
      if (is_hashed || !extent.leads.empty()) reads.push_back({extent.range(), index, false, is_hashed});
    }
    return reads;
  }

  // Adds a batch of the side extents of the jobs that come next. Returns how many of `coming` it serves.
  size_t add_asides(std::span<const PlannedRead> coming) {
    std::vector<size_t> asides;
    size_t served = 0;
    for (uint64_t bytes = 0; served < coming.size() && bytes < kAsideBatchBytes; ++served) {
      for (const size_t job : order_.extents[coming[served].extent].leads) {
        for (const size_t extent : order_.side_extents(jobs_[job])) {
          if (is_read_aside_[extent]) continue;
          is_read_aside_[extent] = true;
          asides.push_back(extent);
          bytes += order_.extents[extent].end - order_.extents[extent].begin;
        }
      }
    }
    std::ranges::sort(asides);
    for (const size_t extent : asides) add({order_.extents[extent].range(), extent, true});
    return served;
  }

  void add(const PlannedRead& read) {
    std::vector<PlannedRead>& reads = order_.reads;
    if (read.is_hashed) {
      hash_up_to(read.input, read.begin);
      hashed_to_[read.input] = read.end;
    } else if (!reads.empty() && reads.back().input == read.input) {
      const uint64_t reached = reads.back().end;
      if (reached < read.begin && read.begin <= reached + kMaxPaddingBytes)
        reads.push_back({{read.input, reached, read.begin}});
    }
    reads.push_back(read);
  }

  void hash_up_to(size_t input, uint64_t end) {
    const uint64_t begin = std::exchange(hashed_to_[input], end);
    if (begin < end) order_.reads.push_back({{input, begin, end}, PlannedRead::kNoExtent, false, true});
  }

  const std::vector<ConversionInput>& inputs_;
  const std::vector<ConversionJob>& jobs_;
  ReadOrder order_;
  std::vector<uint64_t> hashed_to_;  // For each input.
  std::vector<bool> is_read_aside_;  // For each extent.
};

}  // namespace

size_t ReadOrder::extent_of(const SourceRange& range) const {
  return std::ranges::upper_bound(extents, place_in_files(range), {}, place_in_files) - extents.begin() - 1;
}

std::vector<size_t> ReadOrder::side_extents(const ConversionJob& job) const {
  std::vector<size_t> found;
  for (const SourceRange& range : job.ranges) {
    if (const size_t extent = extent_of(range); std::ranges::count(found, extent) == 0) found.push_back(extent);
  }
  found.erase(found.begin());
  return found;
}

ReadOrder order_reads(const std::vector<ConversionInput>& inputs, const std::vector<ConversionJob>& jobs) {
  return ReadPlanner(inputs, jobs).plan();
}

}  // namespace coppice
