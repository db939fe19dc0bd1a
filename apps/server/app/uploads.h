#pragma once

#include <filesystem>
#include <string>

#include "store/store.h"

namespace coppice::server {

// A model's files, which the browser reads and sends a piece at a time, so that the server need open no path that a
// request names. They wait in the store's folder until they have been imported. A name is "FOLDER/FILE", with at most
// one folder between, and its parts have only letters, digits and "-_.+ ".
class Uploads {
 public:
  explicit Uploads(const Store& store) : folder_(std::filesystem::absolute(store.home()) / "uploads") {}

  // Throws kInvalidArgument for a name that is not as above. It may also be a FOLDER alone.
  std::filesystem::path path_of(const std::string& name) const;
  // Throws a 409 unless the file ends at `offset`.
  void append(const std::string& name, uint64_t offset, std::string_view bytes) const;
  // Removes the whole FOLDER that the name starts with.
  void remove(const std::string& name) const;
  // Removes those that a closed page left more than a day ago.
  void remove_abandoned() const;

 private:
  std::filesystem::path folder_;
};

}  // namespace coppice::server
