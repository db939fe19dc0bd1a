#include "api/sdk/session.h"

#include "api/embedding.h"
#include "api/sdk/turn.h"
#include "base/error.h"
#include "text/chat_pictures.h"

namespace coppice::sdk {

Session::Session(SessionOptions options) : options_(std::move(options)), model_(SharedModel::find(options_.choice)) {
  reset();
}

void Session::check_open() const {
  if (!model_) throw Closed("the session is closed");
}

void Session::check_idle() const {
  check_open();
  if (turn_ && turn_->is_live())
    fail(ErrorKind::kBusy, "the session is in the middle of a reply: read it to its end, or cancel it");
}

std::shared_ptr<Stream> Session::start(Stream::Work work) {
  std::erase_if(streams_, [](const std::shared_ptr<Stream>& stream) { return stream->has_ended(); });
  streams_.reserve(streams_.size() + 1);
  return streams_.emplace_back(Stream::start(std::move(work)));
}

std::shared_ptr<Stream> Session::load() {
  const std::lock_guard lock(mutex_);
  check_open();
  return start([model = model_](Stream& stream) {
    model->load(stream);
    return std::nullopt;
  });
}

std::shared_ptr<Stream> Session::send(Json messages, std::string_view options) {
  TurnOptions chosen = read_turn_options(options_.turn_defaults, options);
  if (!chosen.pictures.empty()) {
    if (messages.back()["role"] != "user")
      fail(ErrorKind::kInvalidArgument, "images: the last message must be the user's");
    attach_pictures(messages.back(), std::move(chosen.pictures));
  }
  const std::lock_guard lock(mutex_);
  check_idle();
  turn_ = start([model = model_, history = history_, added = std::move(messages),
                 settings = std::move(chosen)](Stream& stream) mutable {
    try {
      ChatModel& loaded = model->load(stream);
      const std::lock_guard taking_turn(history->turn);
      if (stream.cancelled()) return cancelled_turn();
      settings.request.messages = history->messages;
      ChatSession chat(loaded, std::move(settings.request));
      TurnResult result = take_turn(chat, added, settings.max_tool_rounds, stream);
      const std::lock_guard changing(history->mutex);
      history->messages = chat.messages();
      return result;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kCancelled) throw;
      return cancelled_turn();
    }
  });
  return turn_;
}

std::shared_ptr<Stream> Session::embed(EmbedRequest request) {
  const std::lock_guard lock(mutex_);
  check_open();
  return start([model = model_, asked = std::move(request)](Stream& stream) {
    Engine* engine = model->load(stream).engine();
    if (engine == nullptr) fail(ErrorKind::kUnsupported, "a cloud model cannot embed or rerank here");
    const JsonField options(asked.options, "");
    const EmbeddingBatch batch =
        asked.query.is_null()
            ? EmbeddingBatch::to_embed(*engine, {asked.texts, "texts"}, options)
            : EmbeddingBatch::to_rerank(*engine, {asked.query, "query"}, {asked.texts, "documents"}, options);
    std::vector<float> values;
    for (const std::vector<float>& row : batch.run(*engine, [&] { return stream.cancelled(); }))
      values.insert(values.end(), row.begin(), row.end());
    stream.post_vectors(std::move(values), batch.width());
    return std::nullopt;
  });
}

void Session::cancel() {
  const std::lock_guard lock(mutex_);
  for (const std::shared_ptr<Stream>& stream : streams_) stream->cancel();
  if (turn_) turn_->cancel();
}

void Session::reset() {
  auto fresh = std::make_shared<History>();
  fresh->messages = options_.messages;
  const std::lock_guard lock(mutex_);
  check_idle();
  history_ = std::move(fresh);
}

std::string Session::messages() const {
  const std::lock_guard lock(mutex_);
  // A turn that has just been cancelled is about to add what it has.
  const std::lock_guard reading(turn_ && turn_->is_live() ? history_->mutex : history_->turn);
  return json_text(history_->messages);
}

void Session::close() {
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<Stream>> running = streams_;
  const std::shared_ptr<SharedModel> model = std::move(model_);  // Unloaded last, and outside the lock.
  for (const std::shared_ptr<Stream>& stream : running) stream->cancel();
  lock.unlock();
  for (const std::shared_ptr<Stream>& stream : running) stream->wait();
}

}  // namespace coppice::sdk
