#pragma once

#include <coppice/coppice.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/thread.h"
#include "base/types.h"

namespace coppice::sdk {

// The one failure that the C interface adds to Error's kinds.
struct Closed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct TurnResult {
  std::string text;
  std::string thought;
  std::vector<TokenId> tokens;
  coppice_reply figures{};  // Without its size and pointers.
};

// Runs one piece of work on a thread of its own, and keeps its events for a reader. The work never waits for the
// reader, except for a tool's result. Any number of threads may use it at once.
class Stream {
 public:
  using Work = std::function<std::optional<TurnResult>(Stream&)>;

  // The stream lives at least until its work has ended. Throws Closed after shut_down().
  static std::shared_ptr<Stream> start(Work work);
  // Cancels all streams and waits for them.
  static void shut_down();

  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { wait(); }

  // For the reader. These are as coppice.h describes them.
  const coppice_event* next(int timeout_ms);
  int watch();
  void answer(std::string_view result);
  void cancel();

  void wait();  // Until the work has ended.
  bool has_ended() const;
  // Neither cancelled nor read to its end.
  bool is_live() const { return !cancelled_ && !end_was_read_; }

  // For the work.
  bool cancelled() const { return cancelled_; }
  void post(coppice_event_kind kind, std::string_view text, std::string_view name = {}, uint64_t done_bytes = 0,
            uint64_t total_bytes = 0);
  void post_vectors(std::vector<float> values, size_t columns);
  // Waits for the reader to run a tool. Nothing if the stream is cancelled first.
  std::optional<std::string> call_tool(std::string_view name, std::string_view arguments);

 private:
  struct Event {
    std::string text;
    std::string name;
    std::vector<float> values{};
    coppice_event view{};
  };

  void run(Work& work);
  void add(Event event);

  std::atomic<bool> cancelled_ = false;
  std::atomic<bool> end_was_read_ = false;
  std::mutex joining_;
  std::optional<Thread> thread_;

  mutable std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  std::deque<Event> events_;  // None is ever moved or removed.
  size_t read_ = 0;
  bool owes_result_ = false;
  std::optional<std::string> tool_result_;
  bool is_watched_ = false;
  int bell_ = -1;  // Our end of the watcher's socket.
  bool ended_ = false;
  std::optional<TurnResult> result_;
  coppice_event end_{};
  std::exception_ptr failure_;
};

}  // namespace coppice::sdk
