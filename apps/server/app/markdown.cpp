#include "server/app/markdown.h"

#include <cmark-gfm-core-extensions.h>

#include <memory>
#include <mutex>
#include <vector>

#include "base/error.h"

namespace coppice::server {
namespace {

constexpr int kMaxMarkdownDepth = 100;  // A browser takes time that grows with the square of it.

void check_nesting(cmark_node* document) {
  int depth = 0;
  const std::unique_ptr<cmark_iter, void (*)(cmark_iter*)> walk(cmark_iter_new(document), cmark_iter_free);
  for (cmark_event_type event{}; (event = cmark_iter_next(walk.get())) != CMARK_EVENT_DONE;) {
    if (cmark_node_first_child(cmark_iter_get_node(walk.get())) == nullptr) continue;
    depth += event == CMARK_EVENT_ENTER ? 1 : -1;
    if (depth > kMaxMarkdownDepth)
      fail(ErrorKind::kInvalidArgument, "text: it nests more than {} levels", kMaxMarkdownDepth);
  }
}

cmark_node* harmless_copy(cmark_node* node) {
  const cmark_node_type type = cmark_node_get_type(node);
  cmark_node* copy = cmark_node_new(type == CMARK_NODE_IMAGE        ? CMARK_NODE_LINK
                                    : type == CMARK_NODE_HTML_BLOCK ? CMARK_NODE_CODE_BLOCK
                                                                    : CMARK_NODE_TEXT);
  if (type != CMARK_NODE_IMAGE) {
    cmark_node_set_literal(copy, cmark_node_get_literal(node));
    return copy;
  }
  cmark_node_set_url(copy, cmark_node_get_url(node));
  while (cmark_node* child = cmark_node_first_child(node)) cmark_node_append_child(copy, child);
  return copy;
}

void disarm(cmark_node* document) {
  std::vector<cmark_node*> found;
  const std::unique_ptr<cmark_iter, void (*)(cmark_iter*)> walk(cmark_iter_new(document), cmark_iter_free);
  for (cmark_event_type event{}; (event = cmark_iter_next(walk.get())) != CMARK_EVENT_DONE;) {
    cmark_node* node = cmark_iter_get_node(walk.get());
    const cmark_node_type type = cmark_node_get_type(node);
    if (event == CMARK_EVENT_ENTER &&
        (type == CMARK_NODE_HTML_BLOCK || type == CMARK_NODE_HTML_INLINE || type == CMARK_NODE_IMAGE)) {
      found.push_back(node);
    }
  }
  for (cmark_node* node : found) {
    cmark_node* copy = harmless_copy(node);
    cmark_node_free(cmark_node_replace(node, copy) != 0 ? node : copy);
  }
}

}  // namespace

std::string markdown_to_html(std::string_view text) {
  static std::mutex mutex;  // The extensions keep their state in globals.
  const std::lock_guard lock(mutex);
  cmark_gfm_core_extensions_ensure_registered();
  constexpr int kOptions = CMARK_OPT_VALIDATE_UTF8 | CMARK_OPT_HARDBREAKS;
  const std::unique_ptr<cmark_parser, void (*)(cmark_parser*)> parser(cmark_parser_new(kOptions), cmark_parser_free);
  for (const char* name : {"table", "strikethrough", "autolink"}) {
    cmark_parser_attach_syntax_extension(parser.get(), cmark_find_syntax_extension(name));
  }
  cmark_parser_feed(parser.get(), text.data(), text.size());
  const std::unique_ptr<cmark_node, void (*)(cmark_node*)> document(cmark_parser_finish(parser.get()), cmark_node_free);
  check_nesting(document.get());
  disarm(document.get());
  const std::unique_ptr<char, void (*)(void*)> html(
      cmark_render_html(document.get(), kOptions, cmark_parser_get_syntax_extensions(parser.get())), free);
  return html.get();
}

}  // namespace coppice::server
