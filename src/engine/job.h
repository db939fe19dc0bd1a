#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>

#include "decode/decoder.h"
#include "engine/backlog.h"
#include "engine/request.h"
#include "model/model_info.h"
#include "text/reply_text.h"

namespace coppice {

// One request on its way through the engine. The engine's thread adds its tokens, and the caller's delivers them.
class Job {
 public:
  // Checks the request, which must outlive it. The reply takes at most `room` tokens.
  Job(const Request& request, const ModelInfo& info, const Tokenizer& tokenizer, int vocab, int room);

  // On the caller's thread: runs the callbacks until the engine has finished with the job.
  Reply await();

  // The rest is for the engine's thread.
  const Request& request() const { return request_; }
  const Sampling& sampling() const { return sampling_; }
  const std::function<bool()>& cancelled() const { return cancelled_; }
  Reply& reply() { return reply_; }
  int room() const { return stopped_ ? 0 : limit_ - static_cast<int>(reply_.tokens.size()); }

  // Whether its next token can be drawn. If its constraint needs more work first, the caller's thread is asked to do
  // it.
  bool is_ready();
  bool operator()(const Settled& settled);
  void report_progress(double share);
  // The job may be gone as soon as this returns.
  void finish(std::exception_ptr failure = {});

 private:
  void post(const ReplyToken* token, const ReplyPiece& text);

  const Request& request_;
  const std::vector<TokenId>& stop_ids_;
  int vocab_;
  Sampling sampling_;
  std::function<bool()> cancelled_;
  ReplyText text_;
  int limit_;
  Reply reply_;
  bool stopped_ = false;
  std::atomic<bool> abandoned_ = false;
  std::atomic<bool> preparing_ = false;  // While set, the constraint belongs to the caller's thread.

  std::mutex mutex_;  // Guards what follows.
  std::condition_variable changed_;
  Backlog backlog_;
  std::optional<double> progress_;
  bool finished_ = false;
  std::exception_ptr failure_;
};

}  // namespace coppice
