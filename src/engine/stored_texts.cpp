#include "engine/stored_texts.h"

#include <fmt/core.h>

namespace coppice {

void StoredTexts::load(const std::string& folder, Decoder& decoder) const {
  const auto text = decoder.text().first(decoder.text().size() - 1);
  std::optional<Sequence> state = target.load(folder, text, decoder.length() + kPageSlots, decoder.pictures());
  if (!state) return;
  TextState whole{std::move(*state), std::nullopt};
  if (draft) whole.draft = draft->load(folder, decoder.grower().model()->own_text(), 0);
  decoder.restore(std::move(whole));
}

std::string StoredTexts::store(const std::string& folder, Decoder& decoder) const try {
  TextState state = decoder.save();
  target.store(folder, decoder.text(), std::move(state.target), decoder.pictures());
  if (draft && state.draft) draft->store(folder, decoder.grower().model()->own_text(), std::move(*state.draft));
  return {};
} catch (const std::exception& error) {
  return fmt::format("warning: the prompt's state is not all stored, so it will be read again after a restart: {}",
                     error.what());
}

}  // namespace coppice
