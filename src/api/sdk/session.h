#pragma once

#include "api/sdk/shared_model.h"

namespace coppice::sdk {

// What a coppice_session does, as coppice.h describes it. Any number of threads may use it at once.
class Session {
 public:
  explicit Session(SessionOptions options);

  std::shared_ptr<Stream> load();
  std::shared_ptr<Stream> send(Json messages, std::string_view options);  // The messages are normalised.
  std::shared_ptr<Stream> embed(EmbedRequest request);
  void cancel();
  void reset();
  std::string messages() const;
  void close();

 private:
  // A turn holds the conversation that it began in, so one that is still ending cannot touch the next.
  struct History {
    std::mutex turn;   // Held for the length of a turn, once the model is loaded.
    std::mutex mutex;  // Held as well to change the messages, and enough to read them.
    Json messages;
  };

  void check_open() const;
  void check_idle() const;
  std::shared_ptr<Stream> start(Stream::Work work);

  const SessionOptions options_;
  mutable std::mutex mutex_;            // Guards what follows.
  std::shared_ptr<SharedModel> model_;  // Null once it is closed.
  std::shared_ptr<History> history_;
  std::shared_ptr<Stream> turn_;                  // The latest.
  std::vector<std::shared_ptr<Stream>> streams_;  // All that may be running.
};

}  // namespace coppice::sdk
