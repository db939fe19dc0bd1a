// On some small texts cmark-gfm takes time or memory that is the product of two counts. This bounds each such product
// from the lines alone, before the text is parsed.

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "server/app/markdown.h"

namespace coppice::server {
namespace {

constexpr uint64_t kMostSteps = 10'000'000;  // About a fifth of a second.
constexpr uint64_t kMostMarkdownCost = 128 << 20;
constexpr uint64_t kNodeBytes = 512;       // With its HTML.
constexpr uint64_t kBytesPerByte = 24;     // Of text or a link's address: escaped as HTML, and again as JSON.
constexpr uint64_t kMostAddresses = 1000;  // That it finds in one line. Each takes a copy of the line's rest.

// Lines with no blank one between them.
struct Paragraph {
  uint64_t bytes = 0;
  uint64_t columns = 0;    // Of a table that may have begun.
  uint64_t images = 0;     // Each link goes through those that are still open.
  bool has_label = false;  // A line has begun as a link's definition does.
  uint64_t definition_bytes = 0;
  bool in_title = false;  // Of a definition. It may go on to the paragraph's end.

  // `content` is the line without the markers of its quotes and lists.
  void follow_definitions(std::string_view line, std::string_view content) {
    has_label = has_label || content.starts_with('[');
    const bool may_define = has_label && content.find("]:") != std::string_view::npos;
    if (may_define && !in_title) definition_bytes = 0;
    if (!may_define && definition_bytes == 0) return;
    definition_bytes += line.size() + 1;
    in_title = in_title || content.find_first_of("\"'(") != std::string_view::npos;
  }
};

uint64_t count_in(std::string_view text, char symbol) { return std::ranges::count(text, symbol); }

}  // namespace

uint64_t markdown_cost(std::string_view text) {
  if (text.size() > kMaxMarkdownBytes) fail(ErrorKind::kInvalidArgument, "text: more than {} bytes", kMaxMarkdownBytes);
  uint64_t steps = 0;
  uint64_t bytes = kBytesPerByte * text.size();
  uint64_t depth = 0;  // Of quotes and lists, all of which each later line may go through.
  uint64_t longest_definition = 0;
  Paragraph paragraph;
  for (size_t start = 0, end = 0; start < text.size(); start = end + (text.substr(end, 2) == "\r\n" ? 2 : 1)) {
    end = std::min(text.find_first_of("\r\n", start), text.size());
    const std::string_view line = text.substr(start, end - start);
    const size_t markers = std::min(line.find_first_not_of(" \t>-+*.)0123456789"), line.size());
    depth = std::max<uint64_t>(depth, markers + count_in(line.substr(0, markers), '\t'));
    steps += depth;
    if (line.find_first_not_of(" \t") == std::string_view::npos) {
      paragraph = {};
      continue;
    }
    paragraph.bytes += line.size() + 1;
    // Whatever may be the line under a table's head has the paragraph read again. Short rows are filled with cells.
    if (line.find_first_not_of(" \t\v\f>|:-") == std::string_view::npos && count_in(line, '-') > 0) {
      steps += 8 * paragraph.bytes;
      paragraph.columns = std::max(paragraph.columns, count_in(line, '|') + 1);
    }
    steps += paragraph.columns * paragraph.columns;
    paragraph.follow_definitions(line, line.substr(markers));
    longest_definition = std::max(longest_definition, paragraph.definition_bytes);
    for (size_t at = line.find('['); at != std::string_view::npos; at = line.find('[', at + 1)) {
      paragraph.images += at > 0 && line[at - 1] == '!' ? 1 : 0;
      steps += paragraph.images;
    }
    const auto marks = std::ranges::count_if(line, [](unsigned char symbol) { return std::ispunct(symbol) != 0; });
    bytes += kNodeBytes * (2 + marks + paragraph.columns) + std::min(count_in(line, '@'), kMostAddresses) * line.size();
    steps += count_in(line, '@') * line.size() / 64;
  }
  // Each use of a definition copies it.
  bytes += kBytesPerByte * longest_definition * count_in(text, ']');
  if (steps > kMostSteps || bytes > kMostMarkdownCost)
    fail(ErrorKind::kInvalidArgument, "text: its tables, links or nesting are too many to render");
  return bytes;
}

}  // namespace coppice::server
