#pragma once

#include "text/chat_request.h"
#include "text/thoughts.h"
#include "text/tools/tool_syntax.h"

namespace coppice {

// What a reply to this request may look like, as the format of an XGrammar structural tag; null if anything will do.
// It has one more type of element, "spaced_json": JSON of a "json_schema" with no white space but one space after each
// comma and colon, so that the text between values is forced.
// `thought` is kClosed if the reply cannot have one. With `loose`, only strict tools are held to their schemas.
Json reply_format(const ChatRequest& request, const ToolSyntax& syntax, const ThoughtMarkers& markers,
                  ThoughtState thought, bool loose);

}  // namespace coppice
