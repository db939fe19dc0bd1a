#include "server/request_cost.h"

#include <algorithm>

#include "api/embedding.h"
#include "text/chat_pictures.h"

namespace coppice::server {
namespace {

// The parts of a parsed JSON value, with the heap's own overhead.
constexpr uint64_t kValueBytes = 32;  // Twice its size, for an array that is growing.
constexpr uint64_t kStringBytes = 48;
constexpr uint64_t kContainerBytes = 48;

constexpr uint64_t kCopiesToRender = 8;   // The forms that the template is tried with, and its own values.
constexpr uint64_t kCopiesOfAToken = 9;   // The JSON parser's buffers, and its error message, which quotes the token.
constexpr uint64_t kTokenizerBytes = 48;  // For each byte of a text that is all one word.
constexpr uint64_t kIndentBytes = 4;      // For each level of a value that a template prints indented.

constexpr uint64_t kCopiesOfAPicture = 3;  // In the forms of a conversation that are tried against the window.
constexpr uint64_t kResultBytes = 1024;    // Beside its numbers.
constexpr uint64_t kNumberBytes = 56;  // Of a vector: the float, and its digits in the reply and in the text of that.

constexpr uint64_t kChoiceBytes = 8 << 10;
constexpr uint64_t kTokenBytes = 28;     // Its id and its place in the backlog.
constexpr uint64_t kLogprobBytes = 512;  // For each token that is listed, and once more for the list.
constexpr uint64_t kCopiesOfReplyText = 6;
constexpr uint64_t kRepeats = 3;  // How many times as much a reply takes if the last events repeat it.

// How many bytes JSON, or the parser's message, spells it with at most.
uint64_t spelt_size(char byte) { return static_cast<uint8_t>(byte) < ' ' ? 8 : 1; }

struct TreeSize {
  uint64_t held = 0;     // By one copy of it.
  uint64_t printed = 0;  // By a template.

  void add(const Json& json, uint64_t depth) {  // NOLINT(misc-no-recursion): at most kMaxJsonDepth deep.
    held += kValueBytes;
    printed += kIndentBytes * depth;
    if (json.is_string()) add_string(json.get_ref<const std::string&>());
    if (!json.is_structured()) return;
    held += kContainerBytes;
    for (auto member = json.begin(); member != json.end(); ++member) {
      if (json.is_object()) add_string(member.key());
      add(*member, depth + 1);
    }
  }

  void add_string(const std::string& text) {
    held += kStringBytes + text.size();
    printed += text.size();
  }
};

}  // namespace

JsonCost json_cost(std::string_view text) {
  enum class Place { kOutside, kStringStart, kText, kJsonInString };  // A call's arguments are parsed in their turn.
  Place place = Place::kOutside;
  bool is_escaped = false;
  uint64_t tree = kValueBytes;
  uint64_t token = 0;  // The parser keeps all that it has read since the last string or number began.
  uint64_t longest_token = 0;
  for (const char byte : text) {
    const bool opens = byte == '[' || byte == '{';
    if (place == Place::kStringStart && byte != ' ' && byte != '\\' && !is_escaped)
      place = opens ? Place::kJsonInString : Place::kText;
    if (place == Place::kOutside || place == Place::kJsonInString)
      tree += opens ? kContainerBytes + kValueBytes : byte == ',' ? kValueBytes : 0;
    if (place != Place::kText && byte == '"') tree += place == Place::kOutside ? kStringBytes : kStringBytes / 2;
    if (place != Place::kOutside) {
      tree += 1;
      if (byte == '"' && !is_escaped) place = Place::kOutside;
      is_escaped = !is_escaped && byte == '\\';
    } else if (byte == '"') {
      place = Place::kStringStart;
      token = 0;
    }
    token += spelt_size(byte);
    longest_token = std::max(longest_token, token);
  }
  return {text.size() + kCopiesOfAToken * longest_token, tree};
}

uint64_t batch_cost(const Json& body) {
  const auto prompts = body.find("prompt");
  if (prompts == body.end() || !prompts->is_array() || prompts->empty() || prompts->front().is_number()) return 0;
  TreeSize settings;
  for (auto field = body.begin(); field != body.end(); ++field) {
    if (field != prompts) settings.add(*field, 0);
  }
  return prompts->size() * settings.held;
}

uint64_t tokenizing_cost(size_t text_bytes) { return kTokenizerBytes * text_bytes; }

uint64_t embedding_cost(const Json& texts, const Json& lead, int context, int width) {
  const auto bytes_of = [](const Json& json) {
    TreeSize size;
    size.add(json, 1);
    return size.printed;
  };
  const uint64_t lead_bytes = bytes_of(lead);
  const bool is_list = texts.is_array() && !texts.empty() && !texts.front().is_number();
  uint64_t longest = 0;
  uint64_t kept = 0;
  for (size_t index = 0; index < (is_list ? std::min(texts.size(), kMaxEmbeddedTexts) : 1); ++index) {
    const uint64_t bytes = lead_bytes + bytes_of(is_list ? texts[index] : texts);
    longest = std::max(longest, bytes);
    kept += 2 * sizeof(int32_t) * std::min<uint64_t>(bytes, context) + kNumberBytes * width + kResultBytes;
  }
  return tokenizing_cost(longest) + kept;
}

PromptCost prompt_cost(const ChatRequest& request) {
  const Json& prompt = request.prompt;
  if (prompt.is_array() && std::all_of(prompt.begin(), prompt.end(), [](const Json& part) { return part.is_number(); }))
    return {0, 4 * sizeof(int32_t) * prompt.size()};
  TreeSize size;
  for (const Json* part : {&request.messages, &prompt, &request.tools, &request.template_variables}) size.add(*part, 0);
  uint64_t pictures = 0;  // Their data goes through no template and no tokenizer.
  for (const Json& message : request.messages) {
    for (const Json& part : message["content"]) pictures += is_picture_part(part) ? data_address_of(part).size() : 0;
  }
  const uint64_t printed = size.printed - pictures;
  // What is kept is the text, and three lists of its tokens, which are at most as many as its bytes.
  const uint64_t kept = (1 + 3 * sizeof(int32_t)) * printed;
  return {std::max(kCopiesToRender * (size.held - pictures), tokenizing_cost(printed) - kept) +
              kCopiesOfAPicture * pictures,
          kept + pictures};
}

ReplyCost::ReplyCost(std::optional<int> logprobs, bool is_repeated)
    : copies_(kCopiesOfReplyText * (is_repeated ? kRepeats : 1)),
      token_bytes_(kTokenBytes + (logprobs ? kLogprobBytes * (2 + *logprobs) * (is_repeated ? kRepeats : 1) : 0)) {}

uint64_t ReplyCost::of_choice(int tokens) const {
  return kChoiceBytes + token_bytes_ * tokens + text_allowance(tokens);
}

// A long reply's tokens come to about four bytes each, but a short one's may all be long.
uint64_t ReplyCost::text_allowance(int tokens) const {
  return copies_ * (uint64_t{4} * tokens + uint64_t{16} * std::min(tokens, 1024));
}

uint64_t ReplyCost::of_text(std::string_view text) const {
  uint64_t size = 0;
  for (const char byte : text) size += byte == '\n' ? 2 : spelt_size(byte);
  return copies_ * size;
}

}  // namespace coppice::server
