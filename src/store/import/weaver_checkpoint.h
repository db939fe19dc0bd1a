#pragma once

#include "store/import/opened_model.h"

namespace coppice {

// Adds the source's weaver.pth, if it has one, to its DFlash.
void add_weaver_if_there(Source& source, OpenedModel& dflash);

}  // namespace coppice
