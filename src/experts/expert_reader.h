#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "base/system.h"

namespace coppice {

// Where an expert lies in its file.
struct ExpertRange {
  uint64_t offset;
  uint64_t size;
  uint64_t matrix_step = 0;  // Its gate, up and down matrices start this far apart. 0 if it cannot be read in pieces.
};

// Fills slots on threads of its own. A large expert is read a matrix at a time, so that even one keeps the disk's queue
// full and experts land in the order they were asked for. No read cuts a matrix, so each can be checked alone.
// A guess is read only while nothing that is needed is waiting or under way.
class ExpertReader {
 public:
  using Read = std::function<void(uint64_t offset, std::span<std::byte> out)>;  // Called on several threads at once.

  // The reader has let go of the slot. Unless it was abandoned or failed, it is full.
  struct Landing {
    int slot;
    std::exception_ptr failure;
  };

  explicit ExpertReader(Read read);
  ExpertReader(const ExpertReader&) = delete;
  ExpertReader& operator=(const ExpertReader&) = delete;
  ~ExpertReader();

  void start(int slot, const ExpertRange& expert, std::byte* out, bool guess);
  // These two do nothing to a slot that has landed.
  void confirm(int slot);
  void abandon(int slot);
  // Replaces `landings` with those since the last call. Wait only while some slot has yet to be collected.
  void collect(std::vector<Landing>& landings, bool wait);

  uint64_t bytes_read() const;
  double seconds_per_byte() const;  // While the disk was busy; 0 before the first read.

 private:
  struct Job {
    int slot;
    uint64_t offset;
    std::span<std::byte> left;  // Not yet given to a thread.
    size_t piece_bytes;
    int pieces_left;  // The last takes all that is left.
    bool guess;
    int pieces_under_way = 0;
    std::exception_ptr failure{};
  };
  using Jobs = std::vector<Job>;

  void serve();
  void stop();
  Jobs::iterator find(int slot);
  Jobs::iterator next_job();
  void land_if_done(Jobs::iterator job);

  Read read_;
  mutable std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_landings_;
  Jobs jobs_;
  std::vector<Landing> landings_;
  bool stopping_ = false;
  int busy_threads_ = 0;
  Stopwatch busy_since_;
  double busy_seconds_ = 0;
  uint64_t bytes_read_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace coppice
