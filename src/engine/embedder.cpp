#include "engine/embedder.h"

#include <cmath>
#include <numeric>

#include "base/error.h"
#include "decode/pass_costs.h"
#include "model/prefill.h"
#include "text/tokenizer.h"

namespace coppice {
namespace {

float dot_with_row(std::span<const float> vector, const std::vector<float>& matrix, size_t row) {
  return static_cast<float>(std::inner_product(vector.begin(), vector.end(), &matrix[row * vector.size()], 0.0));
}

}  // namespace

Embedder::Embedder(Model& model, const PackedFile& file, const EmbedderSpec& spec, const Tokenizer& tokenizer,
                   int context)
    : model_(model),
      pooling_(spec.pooling),
      scoring_(spec.scoring),
      most_rows_(Model::prefill_rows(model.backend().device(), {})) {
  if (!model.spec().is_encoder) most_rows_ = std::min(most_rows_, context);
  const size_t width = model.spec().width;
  const auto read = [&](const char* name, size_t size) {
    return read_vector(file, std::string(kScorerPrefix) + name, size);
  };
  if (scoring_ == Scoring::kYesOrNo) {
    yes_ = tokenizer.find("yes").value_or(-1);
    no_ = tokenizer.find("no").value_or(-1);
    if (std::min(yes_, no_) < 0 || std::max(yes_, no_) >= model.spec().vocab)
      fail(ErrorKind::kCorrupt, "{}: the reranker has no tokens for yes and no", file.file().path().string());
  } else if (spec.reranks()) {
    classifier_ = read("classifier", width * (scoring_ == Scoring::kTwoRows ? 2 : 1));
  }
  if (scoring_ != Scoring::kPooler) return;
  pooler_ = read("pooler", width * width);
  pooler_bias_ = read("pooler.bias", width);
  classifier_bias_ = read("classifier.bias", 1).front();
}

void Embedder::run_some(std::span<const EmbedderInput> inputs, const std::function<bool()>& cancelled,
                        std::vector<std::vector<float>>& results) {
  const ModelSpec& spec = model_.spec();
  const int logit_rows = scoring_ == Scoring::kYesOrNo ? 1 : 0;
  const PassOptions options{.features = {.hidden = true}, .cancelled = &cancelled};
  if (!spec.is_encoder && std::ssize(inputs.front().tokens) > most_rows_)
    return results.push_back(run_long(inputs.front(), options));

  std::deque<Sequence> sequences;
  std::vector<PassItem> items;
  size_t rows = 0;
  for (int slots = 0; const EmbedderInput& input : inputs) {
    slots += round_up(static_cast<int>(input.tokens.size()), kPageSlots);
    if (!items.empty() && (slots > most_rows_ || logit_rows * items.size() == PassCosts::kMaxRows)) break;
    items.push_back({.sequence = &sequences.emplace_back(model_.new_sequence()),
                     .prompt = input.tokens,
                     .logit_rows = logit_rows,
                     .second_type_from = input.second_type_from});
    rows += input.tokens.size();
  }
  const PassResult pass = model_.forward(items, options);
  const std::vector<float> logits(pass.logits.begin(), pass.logits.end());
  std::span<const float> hidden = model_.backend().view(pass.hidden, rows * spec.width);
  for (size_t index = 0; const PassItem& item : items) {
    std::vector<float> pooled(spec.width);
    pool(hidden.first(item.prompt.size() * spec.width), 0, item.rows(), pooled);
    hidden = hidden.subspan(item.prompt.size() * spec.width);
    results.push_back(result_of(std::move(pooled), std::span(logits).subspan(index++ * logit_rows * spec.vocab)));
  }
}

std::vector<float> Embedder::run_long(const EmbedderInput& input, const PassOptions& options) {
  const size_t width = model_.spec().width;
  Sequence sequence = model_.new_sequence();
  std::vector<float> pooled(width);
  std::vector<float> logits;
  for (Prefill reading(model_, sequence, input.tokens, scoring_ == Scoring::kYesOrNo, options); !reading.done();) {
    const int before = sequence.length();
    reading.advance();
    const std::optional<PassResult>& pass = reading.result();
    if (!pass) continue;
    logits.assign(pass->logits.begin(), pass->logits.end());
    pool(model_.backend().view(pass->hidden, (sequence.length() - before) * width), before,
         static_cast<int>(input.tokens.size()), pooled);
  }
  return result_of(std::move(pooled), logits);
}

void Embedder::pool(std::span<const float> hidden, int first_row, int all_rows, std::vector<float>& pooled) const {
  const float share = pooling_ == Pooling::kMean ? 1.0F / static_cast<float>(all_rows) : 1;
  for (int row = first_row; !hidden.empty(); ++row, hidden = hidden.subspan(pooled.size())) {
    if (pooling_ != Pooling::kMean && row != (pooling_ == Pooling::kFirst ? 0 : all_rows - 1)) continue;
    for (size_t i = 0; i < pooled.size(); ++i) pooled[i] += share * hidden[i];
  }
}

std::vector<float> Embedder::result_of(std::vector<float> pooled, std::span<const float> logits) const {
  if (scoring_ == Scoring::kNone) return pooled;
  if (scoring_ == Scoring::kYesOrNo) return {logits[yes_] - logits[no_]};
  if (scoring_ == Scoring::kPooler) {
    std::vector<float> squashed = pooler_bias_;
    for (size_t row = 0; row < squashed.size(); ++row)
      squashed[row] = std::tanh(squashed[row] + dot_with_row(pooled, pooler_, row));
    pooled = std::move(squashed);
  }
  const float against = scoring_ == Scoring::kTwoRows ? dot_with_row(pooled, classifier_, 1) : 0;
  return {dot_with_row(pooled, classifier_, 0) + classifier_bias_ - against};
}

}  // namespace coppice
