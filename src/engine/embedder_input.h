#pragma once

#include <climits>
#include <vector>

#include "base/types.h"

namespace coppice {

struct EmbedderInput {
  std::vector<TokenId> tokens;
  int second_type_from = INT_MAX;  // As in PassItem: where a reranker's document starts.
};

}  // namespace coppice
