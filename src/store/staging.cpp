#include "store/staging.h"

#include <algorithm>

#include "base/error.h"
#include "store/file_names.h"

namespace coppice {
namespace {

File lock_partial_file(const ModelPaths& paths) {
  create_directories(paths.partial.parent_path());
  for (;;) {
    File file = File::open_to_write(paths.partial);
    if (!file.try_lock()) fail(ErrorKind::kBusy, "{} is already being pulled by another process", paths.name);
    // The last holder may have published or removed the file between our opening and locking it.
    if (file.is_at_path()) return file;
  }
}

double in_megabytes(uint64_t bytes) { return static_cast<double>(bytes) / 1e6; }

}  // namespace

ModelPaths::ModelPaths(const std::filesystem::path& home, const std::string& model_name, const char* folder)
    : name(model_name) {
  const std::string stem = file_stem_for(name, home / folder);
  model = home / folder / (stem + kModelExtension);
  partial = home / folder / (stem + kPartialExtension);
  journal = home / folder / (stem + ".journal");
}

Staging::Staging(ModelPaths paths) : paths_(std::move(paths)), file_(lock_partial_file(paths_)) {}

Staging::~Staging() {
  try {
    if (!file_.is_at_path() || can_resume()) return;
    remove(paths_.journal);
    remove(paths_.partial);
  } catch (const std::exception&) {
    // What stays is listed as unfinished, and the next pull or removal deals with it.
  }
}

bool Staging::can_resume() const { return exists(paths_.journal) && file_size(paths_.journal) > 0; }

void Staging::require_space(uint64_t final_size) const {
  const uint64_t needed = final_size - std::min(final_size, file_.allocated_size());
  const uint64_t available = space(paths_.partial).available;
  if (needed > available) {
    fail(ErrorKind::kIo, "not enough disk space for {}: {:.1f} MB more is needed in {}, and {:.1f} MB is free",
         paths_.name, in_megabytes(needed), paths_.partial.parent_path().string(), in_megabytes(available));
  }
}

void Staging::clear() const {
  remove(paths_.journal);
  file_.resize(0);
}

void Staging::publish() const {
  // The journal goes first: after the rename, the name may already be another process's.
  const std::string journal = can_resume() ? read_file(paths_.journal, SIZE_MAX) : "";
  remove(paths_.journal);
  try {
    replace_file(paths_.partial, paths_.model);
  } catch (const Error&) {
    File::open_to_write(paths_.journal).write_at(0, std::as_bytes(std::span(journal)));
    throw;
  }
}

}  // namespace coppice
