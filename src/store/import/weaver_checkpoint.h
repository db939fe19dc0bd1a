#pragma once

#include "store/import/opened_model.h"

namespace coppice {

// Adds the source's weaver.pth to its DFlash, or else its only other Weaver checkpoint, if it has one.
void add_weaver_if_there(Source& source, OpenedModel& dflash);

}  // namespace coppice
