#pragma once

#include <filesystem>

#include "store/source.h"

namespace coppice {

// A folder, or one GGUF file with any other parts beside it. Symbolic links are followed, since Hugging Face's cache is
// made of them.
std::unique_ptr<Source> open_folder_source(const std::filesystem::path& path, Heartbeat heartbeat);

// `sha256` is what the file should have, or empty. `heartbeat` must outlive the result.
std::unique_ptr<SourceFile> open_local_file(const std::filesystem::path& path, std::string sha256,
                                            const Heartbeat& heartbeat);

// Covers the name, size and modification time of each file that an import could read.
std::string folder_stamp(const std::filesystem::path& path);

}  // namespace coppice
