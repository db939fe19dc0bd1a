#include "engine/picture_reader.h"

#include <utility>

#include "base/error.h"
#include "base/platform.h"
#include "format/sha256.h"
#include "vision/resize.h"

namespace coppice {
namespace {

// Several pictures then share a pass of the model, which matters when experts stream.
constexpr uint64_t kMostWaitingBytes = uint64_t{32} << 20;

// Memory that is never touched, so that streamed experts leave as much to the host's own arrays.
Buffer reserve_for_host(Backend& backend, uint64_t bytes) {
  return backend.device().is_gpu || bytes == 0 ? Buffer() : backend.allocate(bytes);
}

}  // namespace

PictureReader::PictureReader(std::span<const PromptPicture> pictures, const Model& model)
    : pictures_(pictures), backend_(&model.backend()), values_(pictures.size()), reserved_(pictures.size()) {
  if (pictures.empty()) return;
  const Tower& tower = *pictures.front().tower;
  axes_ = tower.text_axes(model.spec().ropes.empty() ? 0 : model.spec().ropes.front().size());
  identities_.reserve(pictures.size());
  for (const PromptPicture& picture : pictures) {
    const PictureLayout& layout = picture.layout;
    identities_.push_back(fmt::format("{} {:x} {}x{}", sha256_hex(*picture.file), tower.file().fingerprint(),
                                      layout.sizes.front().width, layout.sizes.front().height));
    for (const int first : picture.firsts)
      rows_.push_back(
          {first, layout.tokens.height, layout.tokens.width, 1, axes_, tower.spec().both_ways, identities_.back()});
  }
}

std::optional<int> PictureReader::prepare(int length, const std::function<bool()>* cancelled,
                                          FunctionRef<void(uint64_t)> make_room) {
  uint64_t waiting = 0;
  for (size_t index = 0; index < pictures_.size(); ++index) {
    if (pictures_[index].end() <= length) {
      if (!values_[index].empty()) keep(index, {});
    } else if (!values_[index].empty()) {
      waiting += values_[index].size() * sizeof(float);
    } else if (waiting >= kMostWaitingBytes) {
      return pictures_[index].firsts.front();
    } else {
      if (!pass_) {
        begin(index, cancelled, [&](uint64_t bytes) { make_room(bytes + waiting); });
      } else if (!pass_->advance()) {
        keep(index, std::exchange(pass_, nullptr)->finish());
      }
      return std::nullopt;
    }
  }
  return INT32_MAX;
}

void PictureReader::begin(size_t index, const std::function<bool()>* cancelled, FunctionRef<void(uint64_t)> make_room) {
  const PromptPicture& picture = pictures_[index];
  const Tower& tower = *picture.tower;
  const bool is_on_host = !backend_->device().is_gpu;
  const uint64_t resized = is_on_host ? picture.layout.sizes.back().pixels() * Pixels::kChannels * 2 : 0;
  const uint64_t decoded = is_on_host ? decoding_bytes(read_picture_header(*picture.file)) : 0;
  make_room(resized + std::max(decoded, tower.pass_bytes(backend_->device(), picture.layout)));
  const Buffer for_resizing = reserve_for_host(*backend_, resized);
  Pixels pixels;
  try {
    const Buffer for_decoding = reserve_for_host(*backend_, decoded);
    pixels = decode_picture(*picture.file);
    for (const PictureSize size : picture.layout.sizes)
      pixels = resize_picture(std::move(pixels), size, tower.spec().resampling);
  } catch (const Error& error) {
    fail(error.kind(), "picture {} of {}: {}", index + 1, pictures_.size(), error.what());
  }
  pass_ = std::make_unique<TowerPass>(tower, *backend_, std::move(pixels), picture.layout, cancelled);
  platform::return_free_memory();
}

void PictureReader::keep(size_t index, std::vector<float> values) {
  values_[index] = std::move(values);
  reserved_[index] = reserve_for_host(*backend_, values_[index].size() * sizeof(float));
  const std::vector<int>& firsts = pictures_[index].firsts;
  const size_t size = values_[index].size() / firsts.size();
  auto tile = std::ranges::lower_bound(rows_, firsts.front(), {}, &PictureRows::first);
  for (size_t i = 0; i < firsts.size(); ++i) (tile++)->values = std::span(values_[index]).subspan(i * size, size);
}

void PictureReader::release() {
  pass_.reset();
  for (size_t index = 0; index < pictures_.size(); ++index) keep(index, {});
}

}  // namespace coppice
