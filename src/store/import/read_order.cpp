#include "store/import/read_order.h"

#include <algorithm>
#include <tuple>

namespace coppice {
namespace {

constexpr uint64_t kReadBatchBytes = uint64_t{64} << 20;
constexpr uint64_t kMaxPaddingBytes = 63;

std::vector<PlannedRead> sort_in_batches(const std::vector<ConversionJob>& jobs, uint64_t batch_bytes) {
  std::vector<PlannedRead> reads;
  for (size_t job = 0; job < jobs.size();) {
    const auto first = std::ssize(reads);
    for (uint64_t bytes = 0; job < jobs.size() && bytes < batch_bytes; ++job) {
      for (size_t part = 0; const SourceRange& range : jobs[job].ranges) {
        reads.push_back({range, job, part++});
        bytes += range.end - range.begin;
      }
    }
    std::sort(reads.begin() + first, reads.end(), [](const PlannedRead& a, const PlannedRead& b) {
      return std::tie(a.input, a.begin) < std::tie(b.input, b.begin);
    });
  }
  std::vector<size_t> seen(jobs.size());
  for (PlannedRead& read : reads) read.ends_job = ++seen[read.job] == jobs[read.job].ranges.size();
  return reads;
}

}  // namespace

ReadOrder order_reads(const std::vector<ConversionInput>& inputs, const std::vector<ConversionJob>& jobs) {
  const bool in_file_order = std::ranges::all_of(jobs, [](const ConversionJob& job) { return job.ranges.size() == 1; });
  ReadOrder order;
  for (const ConversionInput& input : inputs) {
    order.hashed.push_back(in_file_order && !input.has_unwanted_bytes && !input.file->sha256().empty());
  }
  const auto fill = [&](size_t input, uint64_t begin, uint64_t end) {
    if (begin < end) order.reads.push_back({{input, begin, end}});
  };
  const std::vector<PlannedRead> wanted = sort_in_batches(jobs, in_file_order ? UINT64_MAX : kReadBatchBytes);
  for (size_t index = 0; index < wanted.size(); ++index) {
    const PlannedRead& read = wanted[index];
    const bool hashed = order.hashed[read.input];
    const bool is_first = index == 0 || wanted[index - 1].input != read.input;
    const bool is_last = index + 1 == wanted.size() || wanted[index + 1].input != read.input;
    const uint64_t reached = is_first ? 0 : wanted[index - 1].end;
    if (hashed || (!is_first && read.begin <= reached + kMaxPaddingBytes)) fill(read.input, reached, read.begin);
    order.reads.push_back(read);
    if (hashed && is_last) fill(read.input, read.end, inputs[read.input].file->size());
  }
  return order;
}

}  // namespace coppice
