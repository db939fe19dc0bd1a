#include "server/llama/llama_completion.h"

#include <utility>

#include "base/system.h"
#include "server/llama/generation_settings.h"
#include "server/protocols/answer_logprobs.h"
#include "server/protocols/raw_request.h"

namespace coppice::server {
namespace {

constexpr size_t kMostResponseFields = 64;

// How an editor keeps a suggestion short: `n_indent` ends it at a line that is indented less, and `t_max_predict_ms`
// at the first line break after that time.
class LineLimits {
 public:
  explicit LineLimits(const JsonField& body)
      : least_indent_(body["n_indent"].given() ? body["n_indent"].limit(0) : 0),
        most_milliseconds_(body["t_max_predict_ms"].given() ? body["t_max_predict_ms"].limit(-1) : 0) {}

  void start() { indent_.reset(), watch_.reset(); }

  // Takes the reply's next piece, and says how much of it to keep if the reply ends there.
  std::optional<size_t> find_end(std::string_view text) {
    if (!watch_) watch_.emplace();
    for (size_t at = 0; at < text.size(); ++at) {
      if (indent_ && (text[at] == ' ' || text[at] == '\t')) {
        ++*indent_;
        continue;
      }
      if (indent_ && *indent_ < least_indent_) return at;
      indent_ = text[at] == '\n' ? std::optional(0) : std::nullopt;
      if (indent_ && most_milliseconds_ > 0 && 1000 * watch_->seconds() > most_milliseconds_) return at + 1;
    }
    return std::nullopt;
  }

 private:
  int least_indent_;
  int most_milliseconds_;
  std::optional<int> indent_;  // While a line after the first has only white space.
  std::optional<Stopwatch> watch_;
};

ChatRequest read_llama_settings(const JsonField& body) {
  Json settings = body.json();
  if (const Json& temperature = body["temperature"].json(); temperature.is_number() && temperature < 0)
    settings["temperature"] = 0;
  for (const char* key : {"logprobs", "top_logprobs"}) settings.erase(key);
  ChatRequest request = read_raw_settings(std::move(settings));
  if (const JsonField count = body["n_probs"]; count.given() && count.json() != 0) {
    request.logprobs = static_cast<int>(count.integer(0, Request::kMostLogprobs));
    if (body["post_sampling_probs"].boolean_or(false)) body["post_sampling_probs"].unsupported("this field");
  }
  return request;
}

// What the user has typed on the cursor's line comes as `prompt`.
Infill read_gap(const JsonField& body) {
  Infill gap{body["input_prefix"].string() + body["prompt"].string_or_empty(), body["input_suffix"].string()};
  auto& files = gap.other_files.emplace();
  for (const JsonField& file : body["input_extra"].list_or_empty())
    files.push_back({file["filename"].given() ? file["filename"].string() : "tmp", file["text"].string()});
  return gap;
}

class LlamaCompletion final : public Protocol {
 public:
  LlamaCompletion(const JsonField& body, bool fills_gap)
      : Protocol(body), limits_(body), returns_tokens_(body["return_tokens"].boolean_or(false)) {
    const ChatRequest settings = read_llama_settings(body);
    if (fills_gap) {
      gap = read_gap(body);
      requests.emplace_back(settings).prompt = "";
    } else {
      requests = read_raw_prompts(body["prompt"], settings);
    }
    echoes = true;
    repeated_settings = json_text({reply_settings(settings), body["dry_sequence_breakers"].json()});
    const JsonField fields = body["response_fields"];
    if (fields.json().size() > kMostResponseFields)
      fields.invalid("more than " + std::to_string(kMostResponseFields) + " fields");
    for (const JsonField& field : fields.list_or_empty()) wanted_fields_.push_back(field.string());
  }

  void sampling(const Sampling& in_force) override { settings_ = sampler_settings(in_force); }

  void start(int prompt_tokens) override {
    prompt_tokens_ = prompt_tokens;
    text_.clear();
    tokens_.clear();
    sent_tokens_ = 0;
    limits_.start();
  }

  void token(const ReplyToken& token) override {
    if (has_enough) return;
    tokens_.push_back(token.id);
    if (request().logprobs) probabilities_.push_back(logprobs_entry(*tokenizer, token, true));
  }

  void text(std::string_view text) override {
    if (has_enough) return;
    const std::optional<size_t> end = limits_.find_end(text);
    text = text.substr(0, end.value_or(text.size()));
    text_ += text;
    has_enough = end.has_value();
    emit_piece(text);
  }

  void end_choice(const ChatTurn& turn) override {
    if (sent_tokens_ < tokens_.size()) emit_piece("");
    const Json result = raw_json(wire_text(with_wanted_fields(result_of(turn))));
    emit("", result);
    results_.push_back(streams ? Json() : result);
  }

  Json finish() override { return std::move(results_.size() == 1 ? results_.front() : results_); }
  void report(const Failure& failure) override { emit("", failure.for_openai()); }

 private:
  const ChatRequest& request() const { return requests[results_.size() / requests.front().choices]; }

  // What a piece of the stream shares with the result.
  Json part_of_reply(std::string_view text, std::span<const TokenId> tokens, bool is_last) {
    Json json = {{"index", results_.size()},
                 {"content", text},
                 {"tokens", raw_json(json_text(std::vector(tokens.begin(), tokens.end())))},
                 {"id_slot", -1},
                 {"stop", is_last},
                 {"tokens_predicted", tokens_.size()},
                 {"tokens_evaluated", prompt_tokens_}};
    if (!probabilities_.empty()) json["completion_probabilities"] = std::exchange(probabilities_, {});
    return json;
  }

  void emit_piece(std::string_view text) {
    if (streams)
      emit("", part_of_reply(text, std::span(tokens_).subspan(std::exchange(sent_tokens_, tokens_.size())), false));
  }

  Json result_of(const ChatTurn& turn) {
    const Reply& reply = turn.reply;
    const bool hit_limit = reply.finish_reason == FinishReason::kLength;
    std::string prompt;
    for (const TokenId token : turn.prompt) prompt += tokenizer->piece(token);
    settings_.update(reply_settings(request()));
    settings_["seed"] = reply.seed;
    settings_["stream"] = streams;
    Json result = {{"model", model},
                   {"generation_settings", std::move(settings_)},
                   {"prompt", std::move(prompt)},
                   {"has_new_line", text_.find('\n') != std::string::npos},
                   {"truncated", turn.prompt_tokens + turn.reply_tokens >= context},
                   {"stop_type", hit_limit                   ? "limit"
                                 : reply.stop_string.empty() ? "eos"
                                                             : "word"},
                   {"stopping_word", hit_limit ? "" : reply.stop_string},
                   {"tokens_cached", turn.prompt_tokens + std::max(turn.reply_tokens - 1, 0)},
                   {"timings", timings_of(turn)}};
    const bool has_tokens = returns_tokens_ && !streams;
    result.update(part_of_reply(streams ? "" : text_, std::span(tokens_).first(has_tokens ? tokens_.size() : 0), true));
    return result;
  }

  // A field may be a path, such as "timings/prompt_n". One that is not there is left out.
  Json with_wanted_fields(Json result) const {
    if (wanted_fields_.empty()) return result;
    Json wanted = Json::object();
    for (const std::string& path : wanted_fields_) {
      const Json* value = &result;
      for (size_t start = 0, end = 0; value != nullptr && start <= path.size(); start = end + 1) {
        end = std::min(path.find('/', start), path.size());
        const auto member = value->find(path.substr(start, end - start));
        value = member == value->end() ? nullptr : &*member;
      }
      if (value != nullptr) wanted[path] = *value;
    }
    return wanted;
  }

  LineLimits limits_;
  bool returns_tokens_;
  std::vector<std::string> wanted_fields_;
  Json results_ = Json::array();
  // The rest is of the choice in progress.
  Json settings_;
  int prompt_tokens_ = 0;
  std::string text_;
  std::vector<TokenId> tokens_;
  size_t sent_tokens_ = 0;
  Json::array_t probabilities_;  // Not yet sent.
};

}  // namespace

std::unique_ptr<Protocol> read_llama_completion(const Json& body, const Log& /*log*/) {
  return std::make_unique<LlamaCompletion>(JsonField(body, ""), false);
}

std::unique_ptr<Protocol> read_llama_infill(const Json& body, const Log& /*log*/) {
  return std::make_unique<LlamaCompletion>(JsonField(body, ""), true);
}

}  // namespace coppice::server
