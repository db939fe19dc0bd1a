#include "api/embedding.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"
#include "engine/engine.h"
#include "text/tokenizer.h"

namespace coppice {
namespace {

const EmbedderSpec& embedder_of(const Engine& engine, bool reranks) {
  const ModelInfo& info = engine.info();
  if (info.embedder && info.embedder->reranks() == reranks) return *info.embedder;
  fail(ErrorKind::kInvalidArgument, "{} is {}, not {} such as {}", info.source,
       !info.embedder ? "a model that writes text"
       : reranks      ? "an embedder"
                      : "a reranker",
       reranks ? "a reranker" : "an embedder", reranks ? "ms-marco-minilm" : "all-minilm");
}

std::vector<JsonField> checked_texts(const JsonField& field, bool is_one) {
  if (is_one) return {field};
  if (field.json().size() > kMaxEmbeddedTexts) field.invalid(fmt::format("more than {} texts", kMaxEmbeddedTexts));
  return field.list();
}

// Frames texts with the model's own tokens, within its window.
class InputMaker {
 public:
  InputMaker(const Engine& engine, const JsonField& options)
      : tokenizer_(engine.tokenizer()),
        vocab_(engine.vocab()),
        context_(engine.context()),
        truncates_(options["truncate"].boolean_or(false)),
        opening_(tokenizer_.opening().begin(), tokenizer_.opening().end()),
        closing_(tokenizer_.closing().begin(), tokenizer_.closing().end()) {}

  std::vector<TokenId> literal_tokens(const std::string& text) const {
    return tokenizer_.encode(PromptText{text, {{0, text.size()}}});
  }

  void frame_with(const std::string& before, const std::string& after) {
    opening_ = tokenizer_.encode(before, false);
    closing_ = tokenizer_.encode(after, false);
  }

  EmbedderInput of_text(const JsonField& place, const std::string& text) const {
    return framed(place, literal_tokens(text), {});
  }

  // Clients that count tokens with another model's tokenizer send those, which would give a wrong vector without a
  // word.
  EmbedderInput of_ids(const JsonField& list) const {
    std::vector<TokenId> ids;
    for (const Json& id : list.json()) ids.push_back(id.is_number_unsigned() && id < vocab_ ? id.get<TokenId>() : -1);
    const size_t frame = opening_.size() + closing_.size();
    if (frame == 0 || ids.size() < frame || std::ranges::count(ids, -1) > 0 ||
        !std::equal(opening_.begin(), opening_.end(), ids.begin()) ||
        !std::equal(closing_.rbegin(), closing_.rend(), ids.rbegin())) {
      list.invalid(
          "these are not this model's token ids with its special tokens; send text (in LangChain, set "
          "check_embedding_ctx_length=False)");
    }
    return framed(list, {ids.begin() + std::ssize(opening_), ids.end() - std::ssize(closing_)}, {});
  }

  // With a `second` text, the longer of the two is cut first.
  EmbedderInput framed(const JsonField& place, std::vector<TokenId> first,
                       std::optional<std::vector<TokenId>> second) const {
    const size_t frame = opening_.size() + closing_.size() * (second ? 2 : 1);
    const size_t other = second ? second->size() : 0;
    if (const size_t size = frame + first.size() + other; size > context_ && (!truncates_ || frame >= context_)) {
      fail(
          ErrorKind::kContextLength,
          "{}: the text is too long: it has {} tokens, and the maximum context length is {}; split it, or set truncate",
          place.path(), size, context_);
    }
    const size_t room = context_ - frame;
    first.resize(std::min(first.size(), std::max(room / 2, room - std::min(room, other))));
    EmbedderInput input{opening_};
    const auto add = [&](const std::vector<TokenId>& text) {
      input.tokens.insert(input.tokens.end(), text.begin(), text.end());
      input.tokens.insert(input.tokens.end(), closing_.begin(), closing_.end());
    };
    add(first);
    if (input.tokens.empty()) place.invalid("the text is empty");
    if (!second) return input;
    input.second_type_from = static_cast<int>(input.tokens.size());
    second->resize(std::min(other, room - first.size()));
    add(*second);
    return input;
  }

 private:
  const Tokenizer& tokenizer_;
  int vocab_;
  size_t context_;
  bool truncates_;
  std::vector<TokenId> opening_;
  std::vector<TokenId> closing_;
};

std::string chosen_prompt(const EmbedderSpec& spec, const JsonField& options) {
  if (options["prompt"].given()) return options["prompt"].string();
  const std::string name = options["prompt_name"].given() ? options["prompt_name"].string() : spec.default_prompt;
  if (const auto found = spec.prompts.find(name); found != spec.prompts.end()) return found->second;
  std::string names;
  for (const auto& [known, text] : spec.prompts) names += (names.empty() ? "" : ", ") + known;
  if (!name.empty())
    options["prompt_name"].invalid(names.empty() ? "the model states no prompts" : "the model's prompts are " + names);
  return "";
}

}  // namespace

EmbeddingBatch EmbeddingBatch::to_embed(const Engine& engine, const JsonField& input, const JsonField& options) {
  const std::string prompt = chosen_prompt(embedder_of(engine, false), options);
  const InputMaker maker(engine, options);
  EmbeddingBatch batch;
  batch.width_ = engine.info().spec.width;
  if (options["dimensions"].given()) batch.width_ = static_cast<int>(options["dimensions"].integer(1, batch.width_));
  batch.finish_ = options["normalize"].boolean_or(true) ? Finish::kUnitLength : Finish::kNone;
  const Json& given = input.json();
  if (!given.is_string() && !given.is_array()) input.expected("a text or a list of texts");
  for (const JsonField& text : checked_texts(input, given.is_string() || (!given.empty() && given.front().is_number())))
    batch.inputs_.push_back(text.json().is_array() ? maker.of_ids(text) : maker.of_text(text, prompt + text.string()));
  return batch;
}

EmbeddingBatch EmbeddingBatch::to_rerank(const Engine& engine, const JsonField& query, const JsonField& documents,
                                         const JsonField& options) {
  const EmbedderSpec& spec = embedder_of(engine, true);
  InputMaker maker(engine, options);
  EmbeddingBatch batch;
  batch.finish_ = options["raw_scores"].boolean_or(false) ? Finish::kNone : Finish::kSigmoid;
  const JsonField instruction = options["instruction"];
  std::string lead = query.string();
  if (!spec.frame.empty()) {
    const size_t last_line = spec.frame[0].rfind('\n') + 1;  // It may share a token with the instruction.
    maker.frame_with(spec.frame[0].substr(0, last_line), spec.frame[3]);
    lead = spec.frame[0].substr(last_line) + (instruction.given() ? instruction.string() : spec.instruction) +
           spec.frame[1] + lead + spec.frame[2];
  } else if (instruction.given()) {
    instruction.invalid("this reranker takes none");
  }
  const std::vector<TokenId> asked = maker.literal_tokens(lead);
  // The query goes before each document, so one that cannot fit is refused once.
  if (std::ssize(asked) >= engine.context())
    fail(ErrorKind::kContextLength, "query: it has {} tokens, and the maximum context length is {}", asked.size(),
         engine.context());
  for (const JsonField& document : checked_texts(documents, false)) {
    const std::string& text = (document.json().is_object() ? document["text"] : document).string();
    batch.inputs_.push_back(spec.frame.empty() ? maker.framed(document, asked, maker.literal_tokens(text))
                                               : maker.of_text(document, lead + text));
  }
  return batch;
}

int64_t EmbeddingBatch::tokens() const {
  int64_t count = 0;
  for (const EmbedderInput& input : inputs_) count += std::ssize(input.tokens);
  return count;
}

std::vector<std::vector<float>> EmbeddingBatch::run(Engine& engine, const std::function<bool()>& cancelled) const {
  std::vector<std::vector<float>> results = engine.embed(inputs_, cancelled);
  for (std::vector<float>& values : results) {
    values.resize(width_);
    const double length = std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
    if (!std::isfinite(length))
      fail(ErrorKind::kCorrupt, "{} gave a result that is not a number", engine.info().source);
    if (finish_ == Finish::kSigmoid) values.front() = 1 / (1 + std::exp(-values.front()));
    if (finish_ != Finish::kUnitLength || length == 0) continue;
    for (float& value : values) value = static_cast<float>(value / length);
  }
  return results;
}

}  // namespace coppice
