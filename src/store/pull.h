#pragma once

#include "store/install.h"
#include "store/names.h"
#include "store/staging.h"
#include "store/store.h"

namespace coppice {

// One pull, with its options checked. The caller chooses between its names, and holds that name while it runs.
class Pull {
 public:
  // `store` must outlive it. Uses no network.
  Pull(const Store& store, const std::string& source, PullOptions options);

  // The name that was asked for. Else the default one, made distinct if a model of another source or kind has that.
  std::string name() const;
  // That name, with a number after it if any model has it.
  std::string unused_name() const;

  // Installs the model under the staged name, in place of any that has it.
  void run(const Staging& staging) const;

 private:
  bool prefers_smaller_source(const std::string& name) const;
  bool import_smaller_source(const Staging& staging, InstallRequest request, Meter& meter) const;
  std::unique_ptr<Source> open(const std::string& location, Meter& meter) const;
  void import_into(const Staging& staging, const std::string& location, InstallRequest request, Meter& meter) const;
  void import_calibrated(const Staging& staging, const std::string& text, uint64_t memory) const;

  const Store& store_;
  PullOptions options_;
  SourceName from_;
  std::optional<ModelInfo> target_;
};

}  // namespace coppice
