#include "api/sdk/models.h"

#include <fmt/core.h>

#include <utility>

namespace coppice::sdk {

ModelList::ModelList(const Store& store) {
  for (const InstalledModel& model : store.list().models) {
    views_.push_back({sizeof(coppice_model), keep(model.name), keep(model.info.source),
                      keep(to_string(model.info.quant)), model.bytes});
  }
}

coppice_text ModelList::keep(std::string_view text) { return {texts_.emplace_back(text).c_str(), text.size()}; }

ProgressCallback progress_events(Stream& stream) {
  return [&stream, logged_wait = std::string()](const StoreProgress& progress) mutable {
    if (std::exchange(logged_wait, progress.waiting) != progress.waiting && !progress.waiting.empty())
      stream.post(COPPICE_EVENT_LOG, fmt::format("Pulling {}, {}", progress.name, progress.waiting));
    if (!progress.notice.empty()) stream.post(COPPICE_EVENT_LOG, progress.notice);
    stream.post(COPPICE_EVENT_PROGRESS, "", progress.name, progress.done_bytes, progress.total_bytes);
    return !stream.cancelled();
  };
}

std::shared_ptr<Stream> start_pull(std::string source, StoreOptions options) {
  return Stream::start([from = std::move(source), chosen = std::move(options)](Stream& stream) mutable {
    chosen.pull.on_progress = progress_events(stream);
    stream.post(COPPICE_EVENT_INSTALLED, "", Store(chosen.home).pull(from, chosen.pull).name);
    return std::nullopt;
  });
}

}  // namespace coppice::sdk
