#pragma once

#include <string>
#include <vector>

#include "store/source.h"

namespace coppice {

// A file's name without ".gguf" and, if the model is split, without the "-00001-of-00003" before that.
std::string gguf_title(const std::string& file);

// The GGUF model that the source's variant names, as its one file or all its parts. With no variant it is the only
// model there, else the Q4_K_M one, and nothing if there is no GGUF file. Throws, listing the choices, unless exactly
// one fits.
std::vector<std::string> choose_gguf_files(Source& source);

// The mmproj file that the source's variant names. Otherwise the one for the model from `model_source`, at the best
// of the widths that are there. Throws kNotFound if there is none, and kInvalidArgument if it could be either of two.
std::string choose_mmproj_file(Source& source, const std::string& model_source);

}  // namespace coppice
