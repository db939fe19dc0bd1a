// The input is a messages file. Whatever is accepted must render, even with the fussiest of templates.

#include <cstdlib>

#include "base/error.h"
#include "text/chat_messages.h"
#include "text/chat_request.h"
#include "text/chat_template.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const coppice::ChatTemplate kFussy(
      "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}{{ raise_exception('order') }}"
      "{% endif %}{{ m.content }}{% endfor %}",
      {});
  static const coppice::ChatTemplate kSingleCalls(
      "{{ tools | tojson }}{% for m in messages %}{{ m.tool_calls[0].function.arguments | items | list if m.tool_calls "
      "else m.content }}{% endfor %}",
      {});
  coppice::ChatRequest request;
  try {
    request =
        coppice::parse_chat_request(coppice::parse_json({reinterpret_cast<const char*>(data), size}, "input"), "input");
  } catch (const coppice::Error&) {
    return 0;
  }
  if (coppice::normalize_messages(request.messages) != request.messages) std::abort();
  kFussy.render(request.messages, request.tools, request.template_variables);
  kSingleCalls.render(request.messages, request.tools, request.template_variables);
  return 0;
}
