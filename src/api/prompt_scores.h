#pragma once

#include "engine/engine.h"

namespace coppice {

// Gives each token of the request's prompt with its logprobs, as if the model had written it; the first has none. The
// work shares passes with other requests. The result is cut short if the request is cancelled, and empty if the engine
// would refuse its prompt.
std::vector<ReplyToken> score_prompt(Engine& engine, const Request& request);

}  // namespace coppice
