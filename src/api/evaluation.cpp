#include "api/evaluation.h"

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "text/tokenizer.h"

namespace coppice {
namespace {

// Turns Engine::score inside out, so that two models' rows can be compared one at a time. A window of logits would
// take gigabytes. The scoring thread runs only while the caller waits in next().
class LogitStream {
 public:
  LogitStream(Engine& engine, std::span<const TokenId> tokens)
      : thread_([this, &engine, tokens] { run(engine, tokens); }) {}

  ~LogitStream() {
    hand_over(Turn::kClosed);
    thread_.join();
  }

  // Valid until the next call. Call it at most once for each token.
  std::span<const float> next() {
    hand_over(Turn::kScorer);
    wait_during(Turn::kScorer);
    if (error_) std::rethrow_exception(error_);
    return row_;
  }

 private:
  enum class Turn { kCaller, kScorer, kClosed };

  void run(Engine& engine, std::span<const TokenId> tokens) {
    wait_during(Turn::kCaller);
    try {
      engine.score(tokens, [this](int /*index*/, std::span<const float> row) {
        row_ = row;
        hand_over(Turn::kCaller);
        wait_during(Turn::kCaller);
      });
    } catch (...) {
      error_ = std::current_exception();
    }
    hand_over(Turn::kCaller);
  }

  void hand_over(Turn turn) {
    const std::lock_guard lock(mutex_);
    if (turn_ != Turn::kClosed) turn_ = turn;
    changed_.notify_one();
  }

  void wait_during(Turn turn) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return turn_ != turn; });
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  Turn turn_ = Turn::kCaller;
  std::span<const float> row_;
  std::exception_ptr error_;
  std::thread thread_;
};

struct Prediction {
  explicit Prediction(std::span<const float> row)
      : logits(row), best(std::max_element(row.begin(), row.end()) - row.begin()) {
    double sum = 0;
    for (const float logit : logits) sum += std::exp(logit - logits[best]);
    log_sum = logits[best] + std::log(sum);
  }

  double log_probability(size_t token) const { return logits[token] - log_sum; }

  std::span<const float> logits;
  size_t best;
  double log_sum = 0;
};

// Models with one vocabulary may still pad their heads to different lengths.
double divergence(const Prediction& from, const Prediction& to) {
  double sum = 0;
  for (size_t token = 0; token < std::min(from.logits.size(), to.logits.size()); ++token) {
    const double log_probability = from.log_probability(token);
    sum += std::exp(log_probability) * (log_probability - to.log_probability(token));
  }
  return sum;
}

struct EvaluationSums {
  int64_t predictions = 0;
  int64_t agreements = 0;
  double loss = 0;
  double reference_loss = 0;
  double kl = 0;
};

void score_window(Engine& model, Engine* reference, std::span<const TokenId> window, EvaluationSums& sums) {
  const std::span<const TokenId> inputs = window.first(window.size() - 1);
  std::optional<LogitStream> reference_rows;
  if (reference != nullptr) reference_rows.emplace(*reference, inputs);
  model.score(inputs, [&](int index, std::span<const float> row) {
    const TokenId target = window[index + 1];
    const Prediction ours(row);
    ++sums.predictions;
    sums.loss -= ours.log_probability(target);
    if (!reference_rows) return;
    const Prediction theirs(reference_rows->next());
    sums.reference_loss -= theirs.log_probability(target);
    sums.kl += divergence(theirs, ours);
    sums.agreements += ours.best == theirs.best ? 1 : 0;
  });
}

// The special tokens that go before a text, without those that go after it.
std::vector<TokenId> start_tokens(const Tokenizer& tokenizer) {
  std::vector<TokenId> tokens = tokenizer.encode("", true);
  const std::vector<TokenId> around = tokenizer.encode("a", true);
  tokens.erase(std::mismatch(tokens.begin(), tokens.end(), around.begin(), around.end()).first, tokens.end());
  return tokens;
}

void check_scorable(const Engine& engine, const std::vector<TokenId>& tokens) {
  for (const TokenId token : tokens) {
    if (token >= engine.info().spec.vocab) {
      fail(ErrorKind::kInvalidArgument, "the text has the token \"{}\", for which {} has no weights",
           engine.tokenizer().piece(token), engine.info().source);
    }
  }
}

}  // namespace

Evaluation evaluate(Engine& model, Engine* reference, std::string_view text, std::optional<int> max_tokens) {
  if (reference == &model) fail(ErrorKind::kInvalidArgument, "an engine cannot be its own reference");
  if (reference != nullptr && !model.tokenizer().same_vocabulary(reference->tokenizer())) {
    fail(ErrorKind::kInvalidArgument, "cannot compare {} with {}, which has another vocabulary", model.info().source,
         reference->info().source);
  }
  std::vector<TokenId> tokens = model.tokenizer().encode(text, false);
  if (max_tokens) tokens.resize(std::min<size_t>(tokens.size(), std::max(*max_tokens, 0)));
  check_scorable(model, tokens);
  if (reference != nullptr) check_scorable(*reference, tokens);

  const std::vector<TokenId> start = start_tokens(model.tokenizer());
  const size_t stride = std::max(model.context() - static_cast<int>(start.size()), 1);
  EvaluationSums sums;
  for (size_t begin = 0; begin < tokens.size(); begin += stride) {
    std::vector<TokenId> window = start;
    window.insert(window.end(), tokens.data() + begin, tokens.data() + std::min(begin + stride, tokens.size()));
    if (window.size() > 1) score_window(model, reference, window, sums);
  }
  if (sums.predictions == 0) fail(ErrorKind::kInvalidArgument, "the text is too short to score: it needs two tokens");

  const auto count = static_cast<double>(sums.predictions);
  return {sums.predictions, std::exp(sums.loss / count), std::exp(sums.reference_loss / count), sums.kl / count,
          static_cast<double>(sums.agreements) / count};
}

}  // namespace coppice
