#pragma once

#include "api/sdk/options.h"
#include "api/sdk/stream.h"

namespace coppice::sdk {

// What a coppice_model_list holds.
class ModelList {
 public:
  explicit ModelList(const Store& store);
  ModelList(const ModelList&) = delete;
  ModelList& operator=(const ModelList&) = delete;

  const coppice_model* at(size_t index) const { return index < views_.size() ? &views_[index] : nullptr; }

 private:
  coppice_text keep(std::string_view text);

  std::deque<std::string> texts_;  // None is ever moved.
  std::vector<coppice_model> views_;
};

// Tells the stream how a pull goes, and cancels the pull with it.
ProgressCallback progress_events(Stream& stream);

std::shared_ptr<Stream> start_pull(std::string source, StoreOptions options);

}  // namespace coppice::sdk
