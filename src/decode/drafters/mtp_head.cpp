#include <numeric>

#include "decode/drafters/feature_drafter.h"

// One more layer, which takes a hidden state and the token that followed it, and predicts the token after that. The
// pair stands at the hidden state's position. Below the root, the hidden state is the head's own result at the parent.
namespace coppice {
namespace {

constexpr int kMostRidingPairs = 4;

class MtpHead final : public DraftModel {
 public:
  MtpHead(Model& target, WeightLoader weights, const DrafterSpec& spec, int vocab, int core_tokens)
      : target_(target),
        backend_(target.backend()),
        spec_(spec.stack),
        width_(spec_.width),
        token_norm_(weights.vector("drafter.token_norm", spec_.width)),
        feature_norm_(weights.vector("drafter.feature_norm", spec_.width)),
        in_(weights.matrix("drafter.in", spec_.width, 2 * spec_.width)),
        stack_(backend_, target.pages(), spec_, weights, kDrafterPrefix),
        weights_(weights.finish()),
        head_(target, vocab, core_tokens) {
    traits_ = {.features = {.hidden = true}, .traffic = stack_.traffic(weights_.bytes + head_.traffic())};
    traits_.can_rewind = spec_.can_rewind();
  }

  DraftHead& head() override { return head_; }
  uint64_t state_bytes(int tokens) const override { return drafter_state_bytes(backend_.device(), {spec_}, tokens); }
  std::unique_ptr<DraftSession> new_drafter() override { return std::make_unique<Text>(*this); }

  int run(std::span<DraftSession* const> drafters, std::span<Shortlist> out) override {
    items_.clear();
    tokens_.clear();
    for (DraftSession* drafter : drafters) {
      const PassItem& item = items_.emplace_back(static_cast<Text*>(drafter)->item());
      for (int node = item.first_node; node < item.tree->size(); ++node) tokens_.push_back(item.tree->token(node));
    }
    const auto hidden = hidden_.reserve(backend_, tokens_.size() * width_);
    for_each_row(drafters, [&](Text& text, int node, size_t row) {
      backend_.copy(text.input_of(node), width_, hidden + row * width_);
    });
    const auto rows = pair_up(tokens_, hidden);
    stack_.forward(items_, rows);
    backend_.sum_rows({stack_.normalized(rows, static_cast<int>(tokens_.size())), spec_.width, rows, false});
    for_each_row(drafters, [&](Text& text, int node, size_t row) {
      backend_.copy(rows + row * width_, width_, text.result_of(node));
    });
    head_.project({gather_logit_rows(backend_, items_, rows, width_, hidden_), static_cast<int>(out.size())},
                  kShortlist);
    for (int row = 0; Shortlist & shortlist : out) head_.shortlist(row++, shortlist);
    return static_cast<int>(tokens_.size());
  }

 private:
  // Its tree starts with the waiting pairs, as a chain that ends at the root. They alone are kept, since the other
  // nodes rest on guessed hidden states.
  class Text final : public FeatureDrafter {
   public:
    explicit Text(MtpHead& model) : FeatureDrafter(model.backend_, model.stack_, model.width_), model_(model) {}

    void follow(std::span<const TokenId> text, size_t kept) override {
      if (passed_ > 0) {
        std::array<int, kMostRidingPairs> chain{};
        std::iota(chain.begin(), chain.end(), 0);
        sequence_.commit(std::span(chain).first(std::exchange(waiting_, 0)));
      }
      FeatureDrafter::follow(text, kept);
    }

    void absorb(const PassResult& pass, int first_row, int rows) override {
      take(pass.hidden + first_row * row_floats_, rows);
    }

    int room() const override { return TokenTree::kMaxNodes - std::max(tree_.size(), kMostRidingPairs); }

    int add(TokenId token, int parent) override {
      if (parent >= 0) return DraftSession::add(token, parent);
      results_.reserve(backend_, TokenTree::kMaxNodes * row_floats_);
      if (waiting_ > kMostRidingPairs) {
        append(sequence_, waiting_row(0), waiting_ - 1);
        backend_.copy(waiting_row(waiting_ - 1), row_floats_, waiting_row(0));
        waiting_ = 1;
      }
      for (int pair = 1; pair < waiting_; ++pair) parent = tree_.add(text_[sequence_.length() + pair], parent);
      return DraftSession::add(token, parent);
    }

    PassItem item() { return take_item(sequence_); }
    DevicePtr<float> result_of(int node) const { return results_.data() + node * row_floats_; }
    DevicePtr<float> input_of(int node) const {
      return node < waiting_ ? waiting_row(node) : result_of(tree_.parent(node));
    }

   private:
    void append(Sequence& sequence, DevicePtr<const float> features, int rows) const override {
      const PassItem item{.sequence = &sequence, .prompt = std::span(text_).subspan(sequence.length() + 1, rows)};
      model_.stack_.read({&item, 1}, model_.pair_up(item.prompt, features));
    }

    MtpHead& model_;
    GrowingArray<float> results_;
  };

  template <class Visit>
  void for_each_row(std::span<DraftSession* const> drafters, const Visit& visit) {
    for (size_t i = 0, row = 0; i < items_.size(); ++i) {
      for (int node = items_[i].first_node; node < items_[i].tree->size(); ++node) {
        visit(*static_cast<Text*>(drafters[i]), node, row++);
      }
    }
  }

  // The layer's input.
  DevicePtr<float> pair_up(std::span<const TokenId> tokens, DevicePtr<const float> hidden) {
    const int count = static_cast<int>(tokens.size());
    const auto rows = rows_.reserve(backend_, count * width_);
    const auto pairs = pairs_.reserve(backend_, 2 * width_ * count);
    target_.embed(tokens, rows);
    const auto place = [&](DevicePtr<const float> half, DevicePtr<const float> norm, DevicePtr<float> to) {
      backend_.sum_rows({.input = {half, count, norm, spec_.norm_epsilon},
                         .width = spec_.width,
                         .out = to,
                         .accumulate = false,
                         .out_gap = spec_.width});
    };
    place(rows, token_norm_, pairs);
    place(hidden, feature_norm_, pairs + width_);
    backend_.project({pairs, count}, std::array{Projection{&in_, rows}});
    return rows;
  }

  Model& target_;
  Backend& backend_;
  ModelSpec spec_;
  size_t width_;
  DevicePtr<const float> token_norm_;
  DevicePtr<const float> feature_norm_;
  Matrix in_;
  LayerStack stack_;
  Weights weights_;
  DraftHead head_;

  std::vector<PassItem> items_;
  std::vector<TokenId> tokens_;
  GrowingArray<float> hidden_;
  GrowingArray<float> pairs_;
  GrowingArray<float> rows_;
};

}  // namespace

std::unique_ptr<DraftModel> load_mtp_head(Model& target, const PackedFile& file, const DrafterSpec& spec, int vocab,
                                          int core_tokens) {
  return std::make_unique<MtpHead>(target, WeightLoader(target.backend(), file, kDrafterPrefix), spec, vocab,
                                   core_tokens);
}

}  // namespace coppice
