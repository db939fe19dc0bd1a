#include "engine/engine.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/system.h"
#include "decode/decoder.h"
#include "decode/drafters/suffix_lookup.h"
#include "decode/drafters/token_recycling.h"
#include "engine/pass_timer.h"
#include "text/reply_text.h"

namespace coppice {
namespace {

Tokenizer read_tokenizer(const PackedFile& file) {
  return Tokenizer::deserialize(file.read(kTokenizerEntry), file.file().path().string());
}

// The request's settings, then the model's. Where both are silent nothing is filtered or penalised, and the temperature
// is one at which small models neither ramble nor loop.
Sampling resolve_sampling(const Request& request, const ModelInfo& model) {
  const SamplingOptions chosen =
      with_defaults(request.sampling, model.sampling, model.conventions, request.thinking.expected);
  Sampling sampling{.temperature = 0.7F};
  const auto pick = [&](auto& setting, auto option) { setting = (chosen.*option).value_or(setting); };
  pick(sampling.temperature, &SamplingOptions::temperature);
  pick(sampling.top_k, &SamplingOptions::top_k);
  pick(sampling.top_p, &SamplingOptions::top_p);
  pick(sampling.min_p, &SamplingOptions::min_p);
  pick(sampling.repetition_penalty, &SamplingOptions::repetition_penalty);
  pick(sampling.presence_penalty, &SamplingOptions::presence_penalty);
  pick(sampling.frequency_penalty, &SamplingOptions::frequency_penalty);
  sampling.seed = request.seed ? *request.seed : std::random_device()();
  check_sampling(sampling);
  return sampling;
}

// Collects a reply's tokens, streams its text, and knows when it is over.
class ReplyBuilder {
 public:
  ReplyBuilder(const Request& request, const ModelInfo& info, const Tokenizer& tokenizer, int limit, Reply& reply)
      : request_(request),
        stop_ids_(info.stop_ids),
        text_(tokenizer, request.stop, request.thinking.markers, request.thinking.start),
        limit_(limit),
        reply_(reply) {}

  int room() const { return stopped_ ? 0 : limit_ - static_cast<int>(reply_.tokens.size()); }

  bool add(TokenId token) {
    reply_.tokens.push_back(token);
    stopped_ = !request_.ignore_stop_ids && std::ranges::count(stop_ids_, token) > 0;
    if (!stopped_) stream(text_.push(token));
    stopped_ = stopped_ || text_.stopped() || (request_.thinking.forbidden && text_.in_thought());
    return room() > 0;
  }

  void finish() {
    stream(text_.finish());
    reply_.ended_in_thought = text_.in_thought();
    reply_.finish_reason = stopped_      ? FinishReason::kStop
                           : room() == 0 ? FinishReason::kLength
                                         : FinishReason::kCancelled;
  }

 private:
  void stream(const ReplyPiece& piece) {
    reply_.thought += piece.thought;
    reply_.text += piece.answer;
    if (!piece.thought.empty() && request_.on_thought) request_.on_thought(piece.thought);
    if (!piece.answer.empty() && request_.on_text) request_.on_text(piece.answer);
  }

  const Request& request_;
  const std::vector<TokenId>& stop_ids_;
  ReplyText text_;
  int limit_;
  Reply& reply_;
  bool stopped_ = false;
};

}  // namespace

struct Engine::Parts {
  Parts(PackedFile file, const EngineOptions& chosen)
      : options(chosen), info(read_model_info(file)), backend(make_backend(options.device, options.threads)) {
    std::optional<PackedFile> draft_file;
    if (options.draft_model) draft_file.emplace(*options.draft_model);
    plan = plan_memory(*backend, file, draft_file ? &*draft_file : nullptr, options);
    // The page cache makes the next start quicker, but only if there is room for a second copy.
    if (plan.streams || plan.total() + plan.weights + plan.experts + plan.drafter > plan.budget) {
      file.bypass_cache();
      if (draft_file) draft_file->bypass_cache();
    }
    tokenizer.emplace(read_tokenizer(file));
    vocab = std::min(info.spec.vocab, tokenizer->size());
    if (draft_file) load_draft_model(*draft_file);
    ModelOptions model_options{.kv_type = options.kv_type, .route_override = options.route_override};
    if (plan.streams)
      model_options.streaming = {.memory = plan.budget - plan.program, .skip_below = options.skip_below};
    decoder.emplace(target.emplace(*backend, file, info.spec, model_options), vocab, drafters(), options.tree_size);
  }

  void load_draft_model(const PackedFile& file) {
    const ModelInfo draft_info = read_model_info(file);
    if (draft_info.spec.vocab < vocab || !read_tokenizer(file).same_vocabulary(*tokenizer)) {
      fail(ErrorKind::kInvalidArgument, "{} cannot draft for {}: it has another vocabulary", draft_info.source,
           info.source);
    }
    draft.emplace(*backend, file, draft_info.spec);
  }

  Drafters drafters() {
    Drafters chosen{{}, draft ? &*draft : nullptr};
    if (options.lookup) chosen.cheap.push_back(std::make_unique<SuffixLookup>());
    if (options.recycle) chosen.cheap.push_back(std::make_unique<TokenRecycling>());
    return chosen;
  }

  void check_fits(size_t tokens, size_t room_after) const {
    const int context = plan.context;
    if (tokens + room_after <= static_cast<size_t>(context)) return;
    fail(ErrorKind::kContextLength, "the prompt is too long: it has {} tokens, and the maximum context length is {}{}",
         tokens, context, tokens <= static_cast<size_t>(context) ? ", which leaves no room for what follows" : "");
  }

  EngineOptions options;
  ModelInfo info;
  MemoryPlan plan;
  std::optional<Tokenizer> tokenizer;
  int vocab = 0;  // Rows of logits beyond the tokenizer's last id are padding.
  std::unique_ptr<Backend> backend;
  std::optional<Model> target;
  std::optional<Model> draft;
  std::optional<Decoder> decoder;
};

Engine::Engine(const std::filesystem::path& model, const EngineOptions& options)
    : parts_(std::make_unique<Parts>(PackedFile(model), options)) {}

Engine::~Engine() = default;

const ModelInfo& Engine::info() const { return parts_->info; }
const Tokenizer& Engine::tokenizer() const { return *parts_->tokenizer; }
int Engine::context() const { return parts_->plan.context; }
const MemoryPlan& Engine::memory_plan() const { return parts_->plan; }
int Engine::expert_slots() const { return parts_->plan.streams ? parts_->target->expert_cache()->slots() : 0; }
std::string Engine::device() const { return parts_->backend->description(); }
uint64_t Engine::weight_bytes() const { return parts_->target->weight_bytes(); }
uint64_t Engine::memory_bytes() const { return parts_->backend->bytes_in_use(); }
void Engine::reset() { parts_->decoder->reset(); }

Reply Engine::generate(const Request& request) {
  parts_->check_fits(request.prompt.size(), 1);
  if (request.max_tokens.value_or(0) < 0) {
    fail(ErrorKind::kInvalidArgument, "the token limit cannot be negative, but is {}", *request.max_tokens);
  }
  const int room = context() - static_cast<int>(request.prompt.size());
  const Sampling sampling = resolve_sampling(request, info());
  Reply reply;
  reply.seed = sampling.seed;
  ReplyBuilder builder(request, info(), tokenizer(), std::min(room, request.max_tokens.value_or(room)), reply);
  const auto emit = [&](TokenId token) { return builder.add(token); };

  Decoder& decoder = *parts_->decoder;
  const ExpertStats experts_before = parts_->target->expert_stats();
  const Stopwatch watch;
  bool cancelled = false;
  try {
    if (builder.room() > 0) {
      reply.cached_tokens =
          decoder.start(request.prompt, sampling,
                        {.cancelled = &request.cancelled, .on_progress = &request.on_prompt_progress}, emit);
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kCancelled) throw;
    cancelled = true;
  }
  reply.prefill_seconds = watch.seconds();
  const ExpertStats experts_after_prompt = parts_->target->expert_stats();
  reply.prefill_experts = experts_after_prompt - experts_before;

  while (builder.room() > 0 && !cancelled && !(request.cancelled && request.cancelled())) {
    const Step step = decoder.step(builder.room(), emit);
    reply.target_passes += 1;
    reply.drafted_tokens += step.nodes - 1;
    reply.accepted_tokens += step.accepted;
    reply.draft_seconds += step.draft_seconds;
    reply.decode_seconds = watch.seconds() - reply.prefill_seconds;
  }
  reply.decode_experts = parts_->target->expert_stats() - experts_after_prompt;
  builder.finish();
  return reply;
}

void Engine::score(std::span<const TokenId> tokens, const std::function<void(int, std::span<const float>)>& visit) {
  parts_->check_fits(tokens.size(), 0);
  reset();
  Sequence sequence = parts_->target->new_sequence();
  const size_t vocab = info().spec.vocab;
  // Experts are skipped only in decoding, so to show what that loses the text goes through a token at a time.
  const bool decodes = parts_->options.skip_below > 0;
  const size_t rows = decodes ? 1 : PassCosts::kMaxRows;
  for (size_t first = 0; first < tokens.size(); first += rows) {
    const auto part = tokens.subspan(first, std::min(rows, tokens.size() - first));
    TokenTree root;
    root.add(part.front(), -1);
    const PassResult result = parts_->target->forward({.sequence = &sequence,
                                                       .tree = decodes ? &root : nullptr,
                                                       .prompt = decodes ? part.first(0) : part,
                                                       .logit_rows = static_cast<int>(part.size())});
    if (decodes) sequence.commit(std::array{0});
    for (size_t row = 0; row < part.size(); ++row) {
      visit(static_cast<int>(first + row), result.logits.subspan(row * vocab, vocab));
    }
  }
}

PassTimings Engine::measure(int prompt_tokens, int repeats) {
  if (prompt_tokens < 1 || repeats < 1) {
    fail(ErrorKind::kInvalidArgument, "a benchmark needs at least one prompt token and one repeat");
  }
  parts_->check_fits(prompt_tokens, 1);
  reset();
  return time_passes(*parts_->target, parts_->vocab, parts_->drafters(), prompt_tokens, repeats);
}

}  // namespace coppice
