#pragma once

#include <optional>

#include "engine/prefix_folders.h"
#include "model/model.h"

namespace coppice {

// One model's states on disk, for the starts of texts in whole pages. Each page of lasting KV is a file, which is
// written once. If the model has passing state too, another file holds that for each length at which it was stored. A
// file is named by the SHA-256 of `identity` and all the tokens and pictures up to its end, and ends with a checksum.
class StoredPrefixes {
 public:
  static constexpr int kFewestTokens = 256;  // Fewer are read again about as fast.

  // `identity` must differ if any bit of a state could. The model must outlive this.
  StoredPrefixes(const Model& model, std::string identity, PrefixFolders folders, uint64_t most_bytes);

  // The state of the longest start of the text that is stored whole, if it is longer than `least`.
  std::optional<Sequence> load(const std::string& folder, std::span<const TokenId> text, int least,
                               std::span<const PictureRows> pictures = {}) const;
  // Stores as much of a state of the text's start as is whole pages, and fits. Throws if some of it does not.
  void store(const std::string& folder, std::span<const TokenId> text, Sequence state,
             std::span<const PictureRows> pictures = {}) const;

 private:
  using Paths = std::vector<std::filesystem::path>;

  Paths paths_for(const std::string& folder, std::span<const TokenId> text,
                  std::span<const PictureRows> pictures) const;
  size_t stored_pages(const Paths& paths) const;

  const Model& model_;
  std::string identity_;
  PrefixFolders folders_;
  uint64_t most_bytes_;
  bool has_passing_state_;
};

// For the target or a small draft model: all that its file, its settings and this build contribute to a state's bits.
std::string state_identity(const PackedFile& file, const ModelSpec& spec, KvType kv_type);

}  // namespace coppice
