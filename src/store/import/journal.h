#pragma once

#include <optional>

#include "base/file.h"
#include "format/sha256.h"

namespace coppice {

// What a pull has finished, so that another can continue it: a slot for each piece, in the order they are read.
// Nothing is synced. A record proves itself by its seal, and its piece by the checksum, so a crash at any moment
// costs only what did not reach the disk.
class Journal {
 public:
  // How far the check of the source's files has come.
  struct SourceCheck {
    Sha256 hash;  // Of the file that is being read in order.
    // The checksums of the ranges that were read out of order, less those of their echoes. It must end at zero.
    uint64_t balance = 0;
  };

  struct Record {
    uint64_t piece_checksum;
    SourceCheck source;  // As it stood at the piece's end.
  };

  // `identity` covers all that decides the output. Records written under another are not seen.
  Journal(const std::filesystem::path& path, uint64_t identity)
      : file_(File::open_to_write(path)), identity_(identity) {}

  // Threads may write different slots at once.
  void write(size_t slot, const Record& record) const;
  std::optional<Record> read(size_t slot) const;
  void keep_first(size_t slots) const;

 private:
  uint64_t seal(size_t slot, const Record& record) const;

  File file_;
  uint64_t identity_;
};

}  // namespace coppice
