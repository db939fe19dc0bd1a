#pragma once

#include "api/sdk/options.h"
#include "api/sdk/stream.h"

namespace coppice::sdk {

// A model that is fetched and loaded when it is first needed. Any number of threads may use it at once.
class SharedModel {
 public:
  // The one that is already held for this choice, if there is one. Touches no file.
  static std::shared_ptr<SharedModel> find(const ModelChoice& choice);

  explicit SharedModel(ModelChoice choice);

  // Tells the stream how it goes. Throws kCancelled if the stream is cancelled before the weights are read. After a
  // failure the next call tries again.
  ChatModel& load(Stream& stream);

 private:
  ModelChoice choice_;
  std::timed_mutex loading_;
  std::unique_ptr<ChatModel> model_;
};

}  // namespace coppice::sdk
