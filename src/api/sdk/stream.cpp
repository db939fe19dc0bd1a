#include "api/sdk/stream.h"

#include <utility>

#include "api/sdk/per_process.h"
#include "base/error.h"
#include "base/platform.h"

namespace coppice::sdk {
namespace {

struct Streams {
  std::mutex mutex;
  std::vector<std::shared_ptr<Stream>> running;
  bool shut = false;
};

coppice_text view_of(const std::string& text) { return {text.c_str(), text.size()}; }

void ring(int bell) {
  if (bell >= 0) platform::send_byte(bell);
}

}  // namespace

std::shared_ptr<Stream> Stream::start(Work work) {
  auto& all = per_process<Streams>();
  const std::lock_guard lock(all.mutex);
  if (all.shut) throw Closed("Coppice has been shut down");
  std::erase_if(all.running, [](const std::shared_ptr<Stream>& stream) { return stream->has_ended(); });
  all.running.reserve(all.running.size() + 1);
  auto stream = std::make_shared<Stream>();
  stream->thread_.emplace([self = stream.get(), own = std::move(work)]() mutable { self->run(own); });
  return all.running.emplace_back(std::move(stream));
}

void Stream::shut_down() {
  auto& all = per_process<Streams>();
  const std::lock_guard lock(all.mutex);
  all.shut = true;
  const std::vector<std::shared_ptr<Stream>> running = std::move(all.running);
  for (const std::shared_ptr<Stream>& stream : running) stream->cancel();
  for (const std::shared_ptr<Stream>& stream : running) stream->wait();
}

void Stream::run(Work& work) {
  std::optional<TurnResult> result;
  std::exception_ptr failure;
  try {
    result = work(*this);
  } catch (...) {
    failure = std::current_exception();
  }
  work = nullptr;  // It may be the last to hold a model.

  const std::lock_guard lock(mutex_);
  end_ = {sizeof end_, COPPICE_EVENT_END, {"", 0}, {"", 0}, 0, 0, nullptr, nullptr, 0, 0};
  if (result) {
    TurnResult& kept = result_.emplace(std::move(*result));
    kept.figures.size = sizeof kept.figures;
    kept.figures.text = view_of(kept.text);
    kept.figures.thought = view_of(kept.thought);
    kept.figures.tokens = kept.tokens.data();
    kept.figures.token_count = kept.tokens.size();
    end_.reply = &kept.figures;
  }
  failure_ = std::move(failure);
  ended_ = true;
  changed_.notify_all();
  ring(bell_);
  if (bell_ >= 0) platform::close_socket(std::exchange(bell_, -1));
}

const coppice_event* Stream::next(int timeout_ms) {
  std::unique_lock lock(mutex_);
  const auto has_news = [&] {
    const bool is_moot = cancelled_ && read_ < events_.size() && events_[read_].view.kind == COPPICE_EVENT_TOOL_CALL;
    read_ += is_moot ? 1 : 0;
    return ended_ || read_ < events_.size();
  };
  if (timeout_ms < 0) changed_.wait(lock, has_news);
  if (timeout_ms > 0) changed_.wait_for(lock, std::chrono::milliseconds(timeout_ms), has_news);
  if (!has_news()) return nullptr;
  if (read_ < events_.size()) {
    const coppice_event& event = events_[read_++].view;
    owes_result_ = event.kind == COPPICE_EVENT_TOOL_CALL;
    return &event;
  }
  end_was_read_ = true;
  if (failure_) std::rethrow_exception(failure_);
  return &end_;
}

int Stream::watch() {
  const std::lock_guard lock(mutex_);
  if (is_watched_) fail(ErrorKind::kInvalidArgument, "the stream is already watched");
  const std::array<int, 2> ends = platform::socket_pair();
  is_watched_ = true;
  bell_ = ends[0];
  ring(bell_);
  if (ended_) platform::close_socket(std::exchange(bell_, -1));
  return ends[1];
}

void Stream::answer(std::string_view result) {
  const std::lock_guard lock(mutex_);
  if (cancelled_) return;
  if (!owes_result_) fail(ErrorKind::kInvalidArgument, "no tool call is waiting for a result");
  tool_result_ = result;
  owes_result_ = false;
  changed_.notify_all();
}

void Stream::cancel() {
  const std::lock_guard lock(mutex_);
  cancelled_ = true;
  changed_.notify_all();
}

void Stream::wait() {
  const std::lock_guard lock(joining_);
  thread_.reset();
}

bool Stream::has_ended() const {
  const std::lock_guard lock(mutex_);
  return ended_;
}

void Stream::post(coppice_event_kind kind, std::string_view text, std::string_view name, uint64_t done_bytes,
                  uint64_t total_bytes) {
  Event event{std::string(text), std::string(name)};
  event.view.kind = kind;
  event.view.done_bytes = done_bytes;
  event.view.total_bytes = total_bytes;
  add(std::move(event));
}

void Stream::post_vectors(std::vector<float> values, size_t columns) {
  Event event{{}, {}, std::move(values)};
  event.view.kind = COPPICE_EVENT_VECTORS;
  event.view.rows = event.values.size() / columns;
  event.view.columns = columns;
  add(std::move(event));
}

void Stream::add(Event event) {
  std::unique_lock lock(mutex_);
  Event& kept = events_.emplace_back(std::move(event));
  kept.view.size = sizeof kept.view;
  kept.view.text = view_of(kept.text);
  kept.view.name = view_of(kept.name);
  kept.view.values = kept.values.data();
  const int bell = bell_;  // Only this thread closes it.
  lock.unlock();           // Or the reader would wake just to wait again.
  changed_.notify_all();
  ring(bell);
}

std::optional<std::string> Stream::call_tool(std::string_view name, std::string_view arguments) {
  if (cancelled_) return std::nullopt;
  post(COPPICE_EVENT_TOOL_CALL, arguments, name);
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return tool_result_ || cancelled_; });
  return std::exchange(tool_result_, std::nullopt);
}

}  // namespace coppice::sdk
