#include "decode/decoder.h"

#include "base/error.h"
#include "base/system.h"

namespace coppice {

Decoder::Decoder(Model& target, int vocab, Drafters drafters, int tree_size)
    : target_(target),
      sequence_(target.new_sequence()),
      sampler_(vocab),
      budget_(target.traffic(), tree_size),
      grower_(std::move(drafters), sampler_, budget_) {}

TokenId Decoder::settle(std::span<const float> logits) {
  const TokenId token = sampler_.sample(logits);
  sampler_.accept(token);
  text_.push_back(token);
  return token;
}

int Decoder::start(std::span<const TokenId> prompt, const Sampling& sampling, const PassOptions& options, Emit emit) {
  if (prompt.empty()) fail(ErrorKind::kInvalidArgument, "the prompt is empty");
  sampler_.start(sampling, prompt);
  const auto shared = std::ranges::mismatch(text_, prompt.first(prompt.size() - 1)).in1 - text_.begin();
  sequence_.truncate(static_cast<int>(shared));
  const int reused = sequence_.length();
  text_.assign(prompt.begin(), prompt.end());
  grower_.follow(text_, reused);
  grower_.read_prompt({.cancelled = options.cancelled});
  if (ExpertCache* experts = target_.expert_cache()) {
    if (reused == 0) experts->forget_uses();
    budget_.expect_waiting();
  }
  const double waited = target_.expert_stats().wait_seconds;
  const Stopwatch watch;
  const TokenId token = settle(target_.prefill(sequence_, prompt.subspan(reused), true, options));
  budget_.observe_prompt(sequence_.length() - reused, watch.seconds() - (target_.expert_stats().wait_seconds - waited));
  grower_.follow(text_, prompt.size());
  emit(token);
  return reused;
}

Step Decoder::step(int max_tokens, Emit emit) {
  const Stopwatch watch;
  const TokenTree& tree = grower_.grow(max_tokens - 1);
  const double draft_seconds = watch.seconds();
  const double waited = target_.expert_stats().wait_seconds;
  const PassResult pass = target_.forward({.sequence = &sequence_, .tree = &tree, .logit_rows = tree.size()});
  const auto logits = pass.logits;
  const double pass_seconds = watch.seconds() - draft_seconds;

  // Only the nodes on the path are sampled, each after its ancestors have been accepted for real.
  const size_t before = text_.size();
  std::array<int, TokenTree::kMaxNodes> nodes{};
  size_t count = 0;
  for (int node = 0; node >= 0;) {
    nodes[count++] = node;
    const TokenId token = settle(logits.subspan(static_cast<size_t>(node) * target_.spec().vocab));
    node = emit(token) ? tree.child(node, token) : -1;
  }
  const auto path = std::span(nodes).first(count);
  grower_.learn(logits, path, std::span(text_).subspan(before));
  sequence_.commit(path);
  if (ExpertCache* experts = target_.expert_cache()) experts->accept(path.subspan(1));
  grower_.follow(text_, before);
  budget_.observe(tree.size(), pass_seconds, draft_seconds, static_cast<int>(count), pass.expert_bytes,
                  target_.expert_stats().wait_seconds - waited);
  return {tree.size(), static_cast<int>(count) - 1, draft_seconds, pass_seconds};
}

void Decoder::reset() {
  text_.clear();
  sequence_.truncate(0);
  grower_.follow(text_, 0);
  grower_.forget();
  budget_.forget_rate();
}

}  // namespace coppice
