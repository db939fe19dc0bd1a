// OpenAI's Completions, which continue raw text.

#include <algorithm>
#include <utility>

#include "server/protocols/answer_logprobs.h"
#include "server/protocols/choices.h"
#include "server/protocols/raw_request.h"
#include "text/raw_prompt.h"
#include "text/tokenizer/unicode.h"

namespace coppice::server {
namespace {

class Completion final : public Choices {
 public:
  explicit Completion(const JsonField& body) : Choices(body, "cmpl-", "text_completion", "text_completion") {
    echoes = body["echo"].boolean_or(false);
    ChatRequest settings = read_raw_settings(body.json());
    settings.scores_prompt = echoes && settings.logprobs;
    requests = read_raw_prompts(body["prompt"], settings);
    const JsonField suffix = body["suffix"];
    if (suffix.string_or_empty().empty()) return;
    if (echoes) suffix.invalid("cannot be used with echo");
    if (requests.size() > 1 || !requests.front().prompt.is_string()) suffix.invalid("needs one text as its prompt");
    gap = Infill{requests.front().prompt.get<std::string>(), suffix.string()};
  }

  void start(int /*prompt_tokens*/) override {
    text_.clear();
    unscored_ = {};
    prompt_offset_ = reply_offset_ = 0;
    has_scored_ = false;
    if (!echoes) return;
    std::string echoed;
    for (const Json& part : request().prompt)  // A text is its own only part.
      echoed += part.is_number() ? tokenizer->piece(part.get<TokenId>()) : text_of_part(part);
    text(echoed);
    unscored_ = text_;
    reply_offset_ = count_code_points(text_);
  }

  // The tokenizer may have added a start token, or a space, that the echoed text does not have.
  void prompt_token(const ReplyToken& token) override {
    tokens_.push_back({token, prompt_offset_, !std::exchange(has_scored_, true)});
    std::string_view piece = tokenizer->piece(token.id);
    if (!unscored_.starts_with(piece) && piece.starts_with(' ')) piece.remove_prefix(1);
    if (!unscored_.starts_with(piece) && tokenizer->is_special(token.id)) return;
    unscored_.remove_prefix(std::min(piece.size(), unscored_.size()));
    prompt_offset_ += count_code_points(piece);
  }

  void token(const ReplyToken& token) override {
    if (!request().logprobs) return;
    tokens_.push_back({token, reply_offset_, false});
    if (!tokenizer->is_special(token.id)) reply_offset_ += count_code_points(tokenizer->piece(token.id));
  }

  void text(std::string_view text) override {
    text_ += text;
    if (streams) emit_choice({{"text", text}, {"logprobs", take_logprobs()}});
  }

  void end_choice(const ChatTurn& turn) override {
    Json whole = {{"index", nullptr}, {"text", text_}, {"finish_reason", nullptr}, {"logprobs", nullptr}};
    Json last = {{"text", ""}, {"logprobs", nullptr}};
    (streams ? last : whole)["logprobs"] = take_logprobs();
    add_choice(turn, std::move(whole), std::move(last));
  }

 private:
  struct Scored {
    ReplyToken token;
    size_t offset;  // In the text, in characters.
    bool is_first;  // Of the prompt, so that nothing predicts it.
  };

  // The chosen token is always among them.
  Json likeliest_of(const ReplyToken& token) const {
    Json likeliest = Json::object();
    const auto add = [&](TokenId id, float logprob) {
      likeliest.emplace(std::string(tokenizer->piece(id)), json_number(std::max(kLeastLogprob, logprob)));
    };
    for (const auto [id, logprob] : token.likeliest) add(id, logprob);
    add(token.id, token.logprob);
    return raw_json(json_text(likeliest));
  }

  Json take_logprobs() {
    if (!request().logprobs) return nullptr;
    Json json;
    for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) json[key] = Json::array();
    for (const auto& [token, offset, is_first] : std::exchange(tokens_, {})) {
      json["tokens"].push_back(tokenizer->piece(token.id));
      json["token_logprobs"].push_back(is_first ? Json() : json_number(std::max(kLeastLogprob, token.logprob)));
      json["top_logprobs"].push_back(is_first ? Json() : likeliest_of(token));
      json["text_offset"].push_back(offset);
    }
    return json;
  }

  std::string text_;
  std::string_view unscored_;  // The rest of the echo in `text_`, which does not grow until the prompt is scored.
  size_t prompt_offset_ = 0;
  size_t reply_offset_ = 0;
  bool has_scored_ = false;
  std::vector<Scored> tokens_;  // Not yet sent.
};

}  // namespace

std::unique_ptr<Protocol> read_completion(const Json& body, const Log& /*log*/) {
  return std::make_unique<Completion>(JsonField(body, ""));
}

}  // namespace coppice::server
