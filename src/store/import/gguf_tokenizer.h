#pragma once

#include "format/gguf.h"
#include "text/tokenizer.h"

namespace coppice {

// The tokenizer inside a GGUF file. The file holds only a name for how text is split, and an unknown one is refused.
Tokenizer read_gguf_tokenizer(const GgufHeader& header);

}  // namespace coppice
