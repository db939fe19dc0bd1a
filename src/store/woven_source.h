#pragma once

#include "store/source.h"

namespace coppice {

// Whether a file of a source is a Weaver's checkpoint, such as weaver.pth or weaver/qwen36_27b_weaver.pth.
bool is_weaver_file(const std::string& name);

// A Weaver that is published alone, and the DFlash that it was trained on, as one source with the Weaver's name.
std::unique_ptr<Source> join_weaver_and_dflash(std::unique_ptr<Source> weaver, std::unique_ptr<Source> dflash);

}  // namespace coppice
