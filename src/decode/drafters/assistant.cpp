#include "decode/drafters/draft_model.h"
#include "decode/drafters/token_clusters.h"
#include "model/layer_stack.h"

// Gemma 4's assistant takes a token and the hidden state that led to it, and predicts the next token and its state. It
// remembers nothing of a text: every node stands at the root's position, and attends to the target's committed KV.
namespace coppice {
namespace {

bool has_clusters(const DrafterSpec& spec) { return spec.assistant.value().clusters > 0; }

class Assistant final : public DraftModel {
 public:
  Assistant(Model& target, WeightLoader weights, const DrafterSpec& spec, int vocab, int core_tokens)
      : target_(target),
        backend_(target.backend()),
        spec_(spec.stack),
        target_width_(spec.target_width()),
        sources_(assistant_sources(spec_, target.spec())),
        in_(weights.matrix("drafter.in", spec_.width, 2 * spec.target_width())),
        stack_(backend_, target.pages(), spec_, weights, kDrafterPrefix),
        out_(weights.matrix("drafter.out", spec.target_width(), spec_.width)),
        whole_head_(weights.matrix("drafter.head", spec_.vocab, spec_.width)),
        clusters_(has_clusters(spec) ? std::make_unique<TokenClusters>(backend_, weights, spec, whole_head_, vocab)
                                     : nullptr),
        head_(clusters_ ? DraftHead(backend_, spec_, clusters_->ordered_head(), spec_.vocab, spec_.vocab)
                        : DraftHead(backend_, spec_, whole_head_, vocab, core_tokens)),
        weights_(weights.finish()) {
    const AssistantSpec& own = spec.assistant.value();
    const uint64_t whole = whole_head_.layout.bytes();
    const uint64_t read = clusters_ ? whole / own.clusters * own.active_clusters : head_.traffic();
    traits_ = {.features = {.hidden = true}, .traffic = stack_.traffic(weights_.bytes - whole + read)};
  }

  DraftHead& head() override { return head_; }
  uint64_t state_bytes(int /*tokens*/) const override { return 0; }
  std::unique_ptr<DraftSession> new_drafter() override { return std::make_unique<Text>(backend_, target_width_); }

  int run(std::span<DraftSession* const> drafters, std::span<Shortlist> out) override {
    items_.clear();
    nodes_.clear();
    tokens_.clear();
    for (DraftSession* drafter : drafters) {
      auto* text = static_cast<Text*>(drafter);
      const PassItem& item = items_.emplace_back(text->item());
      for (int node = item.first_node; node < item.tree->size(); ++node) {
        nodes_.push_back({text->state_after(item.tree->parent(node)), text->state_after(node)});
        tokens_.push_back(item.tree->token(node));
      }
    }
    const int count = static_cast<int>(nodes_.size());
    const auto wide = wide_.reserve(backend_, count * target_width_);
    const auto rows = rows_.reserve(backend_, nodes_.size() * spec_.width);
    backend_.project({pair_up(wide), count}, std::array{Projection{&in_, rows}});
    stack_.forward(items_, rows, sources_);
    const Input results = stack_.normalized(rows, count);
    backend_.project(results, std::array{Projection{&out_, wide}});
    for (int row = 0; row < count; ++row) backend_.copy(wide + row * target_width_, target_width_, nodes_[row].result);
    if (clusters_) {
      clusters_->shortlist(results, head_, kShortlist, out);
    } else {
      head_.project(results, kShortlist);
      for (int row = 0; row < count; ++row) head_.shortlist(row, out[row]);
    }
    return count;
  }

 private:
  class Text final : public DraftSession {
   public:
    Text(Backend& backend, size_t width) : backend_(backend), width_(width) {}

    void watch(Sequence& target) override { target_ = &target; }
    void follow(std::span<const TokenId> /*text*/, size_t /*kept*/) override { end_tree(); }

    void absorb(const PassResult& pass, int first_row, int rows) override {
      states_.reserve(backend_, (1 + TokenTree::kMaxNodes) * width_);
      backend_.copy(pass.hidden + (first_row + rows - 1) * width_, width_, state_after(-1));
      has_state_ = true;
    }

    // The target always reads at least one more token, which brings the state back.
    Sequence save() const override { return Sequence({}); }
    void restore(std::optional<Sequence> /*state*/, int /*length*/) override {
      has_state_ = false;
      end_tree();
    }

    bool can_draft() const override { return has_state_; }
    int room() const override { return TokenTree::kMaxNodes - tree_.size(); }

    PassItem item() { return take_item(*target_); }
    // For -1, the target's own at its last token.
    DevicePtr<float> state_after(int node) const { return states_.data() + (node + 1) * width_; }

   private:
    Backend& backend_;
    size_t width_;
    Sequence* target_ = nullptr;
    GrowingArray<float> states_;
    bool has_state_ = false;
  };

  struct Node {
    DevicePtr<const float> input;
    DevicePtr<float> result;
  };

  // Each node's embedding, followed by its parent's state.
  DevicePtr<float> pair_up(DevicePtr<float> spare) {
    const int count = static_cast<int>(nodes_.size());
    const int width = target_.spec().width;
    const auto pairs = pairs_.reserve(backend_, 2 * target_width_ * count);
    target_.embed(tokens_, spare);
    backend_.sum_rows({.input = {spare, count}, .width = width, .out = pairs, .accumulate = false, .out_gap = width});
    for (int row = 0; row < count; ++row) {
      backend_.copy(nodes_[row].input, target_width_, pairs + (2 * row + 1) * target_width_);
    }
    return pairs;
  }

  Model& target_;
  Backend& backend_;
  ModelSpec spec_;
  size_t target_width_;
  std::vector<int> sources_;
  Matrix in_;
  LayerStack stack_;
  Matrix out_;
  Matrix whole_head_;
  std::unique_ptr<TokenClusters> clusters_;  // They take the place of a draft vocabulary.
  DraftHead head_;
  Weights weights_;

  std::vector<PassItem> items_;
  std::vector<Node> nodes_;
  std::vector<TokenId> tokens_;
  GrowingArray<float> wide_;
  GrowingArray<float> pairs_;
  GrowingArray<float> rows_;
};

}  // namespace

std::unique_ptr<DraftModel> load_assistant(Model& target, const PackedFile& file, const DrafterSpec& spec, int vocab,
                                           int core_tokens) {
  return std::make_unique<Assistant>(target, WeightLoader(target.backend(), file, kDrafterPrefix), spec, vocab,
                                     core_tokens);
}

uint64_t assistant_head_bytes(const MatrixLayout& head, const DrafterSpec& spec, int core_tokens) {
  if (!has_clusters(spec)) return DraftHead::bytes(head, core_tokens);
  return DraftHead::bytes(head, head.rows) + TokenClusters::bytes(spec, head);
}

}  // namespace coppice
