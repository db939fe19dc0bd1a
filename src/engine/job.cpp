#include "engine/job.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/error.h"
#include "engine/sampling_in_force.h"

namespace coppice {
namespace {

Sampling resolve_sampling(const Request& request, const ModelInfo& model, const Tokenizer& tokenizer) {
  Sampling sampling = sampling_in_force(request.sampling, model, request.thinking.expected);
  sampling.piece_of = [&tokenizer](TokenId token) { return tokenizer.piece(token); };
  sampling.seed = request.seed ? *request.seed : std::random_device()();
  sampling.bias = request.logit_bias;
  sampling.constraint = request.constraint.get();
  check_sampling(sampling);
  return sampling;
}

void check_request(const Request& request, int vocab) {
  if (request.prompt.empty()) fail(ErrorKind::kInvalidArgument, "the prompt is empty");
  if (request.max_tokens.value_or(0) < 0) {
    fail(ErrorKind::kInvalidArgument, "the token limit cannot be negative, but is {}", *request.max_tokens);
  }
  if (const int count = request.logprobs.value_or(0); count < 0 || count > Request::kMostLogprobs) {
    fail(ErrorKind::kInvalidArgument, "logprobs must be from 0 to {}, not {}", Request::kMostLogprobs, count);
  }
  const auto check_token = [&](const char* place, TokenId token) {
    if (token >= 0 && token < vocab) return;
    fail(ErrorKind::kInvalidArgument, "{}: token {} is outside the model's vocabulary of {}", place, token, vocab);
  };
  for (const TokenId token : request.prompt) check_token("the prompt", token);
  for (int end = 0; const PromptPicture& picture : request.pictures) {
    if (picture.firsts.front() < std::exchange(end, picture.end()) || end > std::ssize(request.prompt))
      fail(ErrorKind::kInvalidArgument, "a picture's rows lie outside the prompt or in another picture's");
  }
  for (const ScoredToken& bias : request.logit_bias) check_token("logit_bias", bias.token);
}

void add_logprobs(std::span<const float> logits, size_t count, ReplyToken& token) {
  const float largest = *std::ranges::max_element(logits);
  double total = 0;
  std::vector<ScoredToken>& best = token.likeliest;
  for (TokenId id = 0; const float logit : logits) {
    total += std::exp(logit - largest);
    if (count > 0 && (best.size() < count || logit > best.back().score)) {
      best.insert(std::ranges::upper_bound(best, logit, std::greater(), &ScoredToken::score), {id, logit});
      best.resize(std::min(best.size(), count));
    }
    ++id;
  }
  const float norm = largest + static_cast<float>(std::log(total));
  token.logprob = logits[token.id] - norm;
  for (ScoredToken& entry : best) entry.score -= norm;
}

}  // namespace

Job::Job(const Request& request, const ModelInfo& info, const Tokenizer& tokenizer, int vocab, int room)
    : request_(request),
      stop_ids_(info.stop_ids),
      vocab_(vocab),
      sampling_(resolve_sampling(request, info, tokenizer)),
      cancelled_([this] { return abandoned_ || (request_.callbacks.cancelled && request_.callbacks.cancelled()); }),
      text_(tokenizer, request.stop, request.thinking.markers, request.thinking.start, request.markup, request.calls),
      limit_(std::min(room, request.max_tokens.value_or(room))) {
  check_request(request, vocab_);
  reply_.seed = sampling_.seed;
}

bool Job::is_ready() {
  if (preparing_) return false;
  if (!request_.constraint || request_.constraint->is_ready({})) return true;
  const std::lock_guard lock(mutex_);
  preparing_ = true;
  changed_.notify_one();
  return false;
}

bool Job::operator()(const Settled& settled) {
  ReplyToken token{settled.token, settled.drafted};
  if (request_.logprobs) add_logprobs(settled.logits().first(vocab_), *request_.logprobs, token);
  reply_.tokens.push_back(settled.token);
  const bool was_in_thought = text_.in_thought();
  reply_.thought_tokens += was_in_thought ? 1 : 0;
  stopped_ = !request_.ignore_stop_ids &&
             std::ranges::count(stop_ids_, settled.token) + std::ranges::count(request_.stop_ids, settled.token) > 0;
  const ReplyPiece text = stopped_ ? ReplyPiece{} : text_.push(settled.token);
  token.in_thought = (was_in_thought || text_.in_thought()) && text.answer.empty();
  stopped_ = stopped_ || text_.stopped() || (text_.is_over() && !request_.ignore_stop_ids) ||
             (request_.thinking.forbidden && text_.in_thought()) ||
             (request_.constraint && request_.constraint->is_over());
  post(&token, text);
  return room() > 0;
}

void Job::post(const ReplyToken* token, const ReplyPiece& text) {
  reply_.thought += text.thought;
  reply_.text += text.answer;
  const ReplyCallbacks& callbacks = request_.callbacks;
  if (!callbacks.on_token && !callbacks.on_text && !callbacks.on_thought) return;
  const std::lock_guard lock(mutex_);
  backlog_.add(token, text);
  changed_.notify_one();
}

void Job::report_progress(double share) {
  if (!request_.callbacks.on_prompt_progress) return;
  const std::lock_guard lock(mutex_);
  progress_ = share;
  changed_.notify_one();
}

void Job::finish(std::exception_ptr failure) {
  try {
    if (!failure) post(nullptr, text_.finish());
    reply_.stop_string = text_.stop_string();
  } catch (const std::bad_alloc&) {
    failure = std::current_exception();
  }
  reply_.ended_in_thought = text_.in_thought();
  reply_.finish_reason = stopped_      ? FinishReason::kStop
                         : room() == 0 ? FinishReason::kLength
                                       : FinishReason::kCancelled;
  const std::lock_guard lock(mutex_);
  finished_ = true;
  failure_ = std::move(failure);
  changed_.notify_one();
}

Reply Job::await() {
  constexpr std::chrono::seconds kQuiet(1);
  const ReplyCallbacks& callbacks = request_.callbacks;
  std::unique_lock lock(mutex_, std::defer_lock);
  try {
    if (callbacks.on_sampling) callbacks.on_sampling(sampling_);
    if (callbacks.on_accepted) callbacks.on_accepted(static_cast<int>(request_.prompt.size()));
    auto deadline = std::chrono::steady_clock::now() + kQuiet;
    for (bool finished = false; !finished;) {
      lock.lock();
      changed_.wait_until(lock, deadline, [&] { return finished_ || preparing_ || progress_ || !backlog_.empty(); });
      const Backlog news = std::exchange(backlog_, {});
      const std::optional<double> progress = std::exchange(progress_, {});
      finished = finished_;
      lock.unlock();
      if (preparing_ && !finished) {
        request_.constraint->prepare();
        preparing_ = false;
      }
      if (progress) callbacks.on_prompt_progress(*progress);
      news.deliver(callbacks);
      const auto now = std::chrono::steady_clock::now();
      if (news.empty() && now >= deadline && callbacks.on_quiet) callbacks.on_quiet();
      if (!news.empty() || now >= deadline) deadline = now + kQuiet;
    }
  } catch (...) {
    abandoned_ = true;
    if (!lock) lock.lock();
    changed_.wait(lock, [&] { return finished_; });
    throw;
  }
  if (failure_) std::rethrow_exception(failure_);
  return std::move(reply_);
}

}  // namespace coppice
