#pragma once

#include "text/prompt_text.h"
#include "text/tools/tool_syntax.h"

namespace coppice {

// For a template that drops earlier tool calls: writes them into their messages as the model would have, if that is
// as JSON between markers or as a list, and renders the result. The markers are the prompt's markup, and the calls
// users' text.
PromptText render_with_calls(Json messages, const ToolSyntax& syntax, FunctionRef<PromptText(const Json&)> render);

}  // namespace coppice
