#include "vision/tower.h"

#include "base/error.h"
#include "model/footprint.h"
#include "model/picture_rows.h"
#include "model/weights.h"

namespace coppice {

Tower::Tower(const std::filesystem::path& path, bool keeps_page_cache) : file_(path) {
  ModelInfo info = read_model_info(file_);
  if (!info.tower) fail(ErrorKind::kCorrupt, "{} holds no vision tower", path.string());
  spec_ = std::move(*info.tower);
  stack_ = std::move(info.spec);
  if (!keeps_page_cache) file_.bypass_cache();
}

std::vector<int> Tower::text_axes(size_t pairs) const {
  if (spec_.text_sections.empty()) return {};
  std::vector<int> axes(pairs);
  for (int pair = 0; int& axis : axes) {
    axis = pair / 3 < spec_.text_sections[pair % 3] ? pair % 3 : kTextAxis;
    ++pair;
  }
  return axes;
}

uint64_t Tower::pass_bytes(const DeviceInfo& device, const PictureLayout& layout) const {
  constexpr uint64_t kSlackBytes = uint64_t{12} << 20;  // A slab of KV, and the backend's own scratch.
  const int patches = layout.rows_of_tile() * spec_.merge * spec_.merge;
  const Footprint footprint(device, stack_, KvType::kF16);
  const auto weights = [&](const char* prefix) { return loaded_bytes(file_, {prefix}); };
  const uint64_t chunk = sizeof(float) * device.chunk_rows * 2;  // On the host and on the device.
  const uint64_t entry = weights("in.") + weights("positions") + chunk * (spec_.patch_values() + 2 * stack_.width);
  const uint64_t layer =
      weights("layers.0.") + footprint.state_bytes(patches) + footprint.chunk_bytes() + patches * footprint.row_bytes();
  const uint64_t exit = weights("out.") + chunk * (spec_.merged_width(stack_.width) + spec_.out_width);
  const uint64_t held = sizeof(float) * layout.tiles() *
                        (uint64_t{1} * patches * stack_.width + uint64_t{1} * layout.rows_of_tile() * spec_.out_width);
  return kSlackBytes + held + std::max({entry, layer, exit});
}

}  // namespace coppice
