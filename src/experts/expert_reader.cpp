#include "experts/expert_reader.h"

#include <algorithm>
#include <system_error>

#include "base/error.h"

namespace coppice {
namespace {

constexpr int kReaderThreads = 4;
constexpr int kMatricesPerExpert = 3;
constexpr uint64_t kLargestUncutExpert = 1 << 20;

}  // namespace

ExpertReader::ExpertReader(Read read) : read_(std::move(read)) {
  try {
    for (int i = 0; i < kReaderThreads; ++i) threads_.emplace_back([this] { serve(); });
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorKind::kOutOfMemory, "cannot start the threads that read experts: {}", error.what());
  }
}

ExpertReader::~ExpertReader() { stop(); }

void ExpertReader::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_all();
  for (auto& thread : threads_) thread.join();
}

void ExpertReader::start(int slot, const ExpertRange& expert, std::byte* out, bool guess) {
  const int pieces = expert.size > kLargestUncutExpert && expert.matrix_step > 0 ? kMatricesPerExpert : 1;
  {
    const std::lock_guard lock(mutex_);
    jobs_.push_back({slot, expert.offset, {out, expert.size}, expert.matrix_step, pieces, guess});
  }
  has_work_.notify_one();
}

void ExpertReader::confirm(int slot) {
  const std::lock_guard lock(mutex_);
  if (const auto job = find(slot); job != jobs_.end()) job->guess = false;
  has_work_.notify_one();
}

void ExpertReader::abandon(int slot) {
  const std::lock_guard lock(mutex_);
  const auto job = find(slot);
  if (job == jobs_.end()) return;
  job->left = {};
  land_if_done(job);
  has_work_.notify_one();  // It may have stood before a guess.
}

void ExpertReader::collect(std::vector<Landing>& landings, bool wait) {
  landings.clear();
  std::unique_lock lock(mutex_);
  if (wait) has_landings_.wait(lock, [&] { return !landings_.empty(); });
  std::swap(landings, landings_);
}

uint64_t ExpertReader::bytes_read() const {
  const std::lock_guard lock(mutex_);
  return bytes_read_;
}

double ExpertReader::seconds_per_byte() const {
  const std::lock_guard lock(mutex_);
  if (bytes_read_ == 0) return 0;
  return (busy_seconds_ + (busy_threads_ > 0 ? busy_since_.seconds() : 0)) / static_cast<double>(bytes_read_);
}

ExpertReader::Jobs::iterator ExpertReader::find(int slot) { return std::ranges::find(jobs_, slot, &Job::slot); }

ExpertReader::Jobs::iterator ExpertReader::next_job() {
  const bool guessing = std::ranges::all_of(jobs_, &Job::guess);
  return std::ranges::find_if(jobs_, [&](const Job& job) { return !job.left.empty() && job.guess == guessing; });
}

void ExpertReader::land_if_done(Jobs::iterator job) {
  if (!job->left.empty() || job->pieces_under_way > 0) return;
  landings_.push_back({job->slot, job->failure});
  jobs_.erase(job);
  has_landings_.notify_one();
}

void ExpertReader::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return stopping_ || next_job() != jobs_.end(); });
    if (stopping_) return;
    auto job = next_job();
    const int slot = job->slot;
    const uint64_t offset = job->offset;
    const auto piece = --job->pieces_left > 0 ? job->left.first(job->piece_bytes) : job->left;
    job->offset += piece.size();
    job->left = job->left.subspan(piece.size());
    job->pieces_under_way += 1;
    if (busy_threads_++ == 0) busy_since_ = {};
    if (next_job() != jobs_.end()) has_work_.notify_one();

    lock.unlock();
    std::exception_ptr failure;
    try {
      read_(offset, piece);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();

    if (--busy_threads_ == 0) busy_seconds_ += busy_since_.seconds();
    job = find(slot);
    job->pieces_under_way -= 1;
    if (failure) {
      job->failure = std::move(failure);
      job->left = {};
    } else {
      bytes_read_ += piece.size();
    }
    land_if_done(job);
  }
}

}  // namespace coppice
