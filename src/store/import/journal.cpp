#include "store/import/journal.h"

#include "format/checksum.h"

namespace coppice {
namespace {

struct SealedRecord {
  Journal::Record record;
  uint64_t seal;
};
static_assert(std::has_unique_object_representations_v<SealedRecord>);

}  // namespace

void Journal::write(size_t slot, const Record& record) const {
  const SealedRecord sealed{record, seal(slot, record)};
  file_.write_at(slot * sizeof sealed, std::as_bytes(std::span(&sealed, 1)));
}

std::optional<Journal::Record> Journal::read(size_t slot) const {
  SealedRecord sealed{};
  if ((slot + 1) * sizeof sealed > file_.size()) return std::nullopt;
  file_.read_at(slot * sizeof sealed, std::as_writable_bytes(std::span(&sealed, 1)));
  if (sealed.seal != seal(slot, sealed.record)) return std::nullopt;
  return sealed.record;
}

void Journal::keep_first(size_t slots) const { file_.resize(slots * sizeof(SealedRecord)); }

uint64_t Journal::seal(size_t slot, const Record& record) const {
  return checksum(std::as_bytes(std::span(&record, 1)), identity_ + slot);
}

}  // namespace coppice
