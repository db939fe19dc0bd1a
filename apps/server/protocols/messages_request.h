#pragma once

#include "server/protocols/protocol.h"

namespace coppice::server {

// A client that wants no thoughts shown still resends their signatures. Such a signature is this and the thought.
constexpr std::string_view kHiddenThoughtPrefix = "thought:";

ChatRequest read_messages_request(const JsonField& body, const Log& log);

}  // namespace coppice::server
