#include "experts/expert_cache.h"

#include "experts/link_cache.h"

namespace coppice {

std::unique_ptr<ExpertCache> make_expert_cache(Backend& backend, ExpertReader::Read read,
                                               const StreamingOptions& options) {
  if (backend.uploads() != nullptr) return std::make_unique<LinkCache>(backend, std::move(read), options);
  return std::make_unique<DiskCache>(backend, std::move(read), options);
}

}  // namespace coppice
