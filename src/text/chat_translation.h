#pragma once

#include "base/json.h"
#include "text/chat_dialect.h"

namespace coppice {

// Rewrites normalised messages so that a template of this dialect loses none of their text. What it can take stays as
// it is, and no message moves but a result to its call, so that a longer conversation keeps the same beginning.
Json translate_messages(Json messages, const Json& tools, const ChatDialect& dialect);
// The same for normalised tools, or null.
Json translate_tools(Json tools, const ChatDialect& dialect);

}  // namespace coppice
