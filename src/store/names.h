#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "format/matrix.h"
#include "store/file_names.h"

namespace coppice {

struct CatalogueEntry;

// A SOURCE as the user wrote it, taken apart.
struct SourceName {
  bool is_folder = false;  // Or a GGUF file on this machine.
  std::string location;    // "owner/repo", "owner/repo:variant", or a full path.
  std::string revision;    // Empty unless one was given.
  std::optional<Encoding> quant;
  const CatalogueEntry* entry = nullptr;  // Set if it was given by a catalogue name. The location is then the maker's.
};

// A catalogue name, a repo, or the address of a repo's page; nothing for any other text. It never looks at the disk.
std::optional<SourceName> parse_hub_name(std::string_view text);
// A folder or file that exists wins over a hub name of the same spelling. Throws for what is none of them.
SourceName parse_source_name(const std::string& text);

// The two parts of "owner/repo:variant". The second may be empty.
std::string repo_of(const std::string& location);
std::string variant_of(const std::string& location);

// The name a model gets when the user gives none.
std::string default_model_name(const SourceName& source, Encoding quant, bool random_weights);

// The default name that the model would have if its repo were called by its short name in the catalogue.
std::optional<std::string> short_model_name(SourceName source, Encoding quant, bool random_weights);

}  // namespace coppice
