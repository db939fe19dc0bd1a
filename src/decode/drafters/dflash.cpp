#include "decode/drafters/feature_drafter.h"
#include "decode/drafters/weaver.h"

// DFlash's KV is made from the target's tapped layers. One pass over the root and a run of masks then predicts a token
// for each mask, none of which knows what the others chose.
namespace coppice {
namespace {

class Dflash final : public DraftModel {
 public:
  Dflash(Model& target, const PackedFile& file, WeightLoader weights, DrafterSpec spec, int vocab, int core_tokens)
      : target_(target),
        backend_(target.backend()),
        spec_(std::move(spec)),
        width_(spec_.stack.width),
        in_(weights.matrix("drafter.in", spec_.stack.width, static_cast<int>(spec_.tapped.size() * width_))),
        feature_norm_(weights.vector("drafter.feature_norm", spec_.stack.width)),
        stack_(backend_, target.pages(), spec_.stack, weights, kDrafterPrefix),
        head_(target, vocab, core_tokens) {
    if (spec_.weaver) weaver_.emplace(target, weights, *spec_.weaver);
    weights_ = weights.finish();
    const uint64_t weaver_bytes = loaded_bytes(file, {std::string(kWeaverPrefix)});
    traits_ = {.features = {spec_.tapped, weaver_.has_value()},
               .traffic = {weaver_bytes + head_.traffic()},
               .depth = spec_.weaver ? spec_.weaver->depth : 0,
               .block = spec_.block,
               .block_traffic = stack_.traffic(weights_.bytes - weaver_bytes + head_.traffic()),
               .can_rewind = spec_.stack.can_rewind()};
  }

  DraftHead& head() override { return head_; }
  uint64_t state_bytes(int tokens) const override { return drafter_state_bytes(backend_.device(), spec_, tokens); }
  std::unique_ptr<DraftSession> new_drafter() override { return std::make_unique<Text>(*this); }

  // A block sees all of itself, so it may not straddle two chunks.
  void run_blocks(std::span<DraftSession* const> drafters) override {
    const size_t most = std::max(kFewestChunkRows / spec_.block, 1);
    for (size_t first = 0; first < drafters.size(); first += most) {
      texts_.clear();
      for (DraftSession* drafter : drafters.subspan(first, std::min(most, drafters.size() - first))) {
        texts_.push_back(static_cast<Text*>(drafter));
      }
      inject_waiting();
      make_marginals();
    }
  }

  int run(std::span<DraftSession* const> drafters, std::span<Shortlist> out) override {
    items_.clear();
    for (DraftSession* drafter : drafters) items_.push_back(drafter->take_item(static_cast<Text*>(drafter)->woven));
    for (size_t i = 0, row = 0; i < items_.size(); ++i) {
      for (int node = items_[i].first_node; node < items_[i].tree->size(); ++node) {
        out[row++] = *drafters[i]->marginal(items_[i].tree->depth(node));
      }
    }
    head_.add_products(weaver_.value().corrections(items_), out);
    return static_cast<int>(out.size());
  }

 private:
  class Text final : public FeatureDrafter {
   public:
    explicit Text(Dflash& model)
        : FeatureDrafter(model.backend_, model.stack_, model.spec_.tapped.size() * model.width_),
          marginals(model.spec_.block - 1),
          model_(model) {
      if (model.weaver_) woven = model.weaver_->new_sequence();
    }

    void follow(std::span<const TokenId> text, size_t kept) override {
      has_marginals = false;
      FeatureDrafter::follow(text, kept);
    }

    void restore(std::optional<Sequence> state, int length) override {
      has_marginals = false;
      woven.truncate(0);
      FeatureDrafter::restore(std::move(state), length);
    }

    void absorb(const PassResult& pass, int first_row, int rows) override {
      take(pass.tapped + first_row * row_floats_, rows);
      if (!pass.hidden) return;
      const size_t width = model_.width_;
      backend_.copy(pass.hidden + (first_row + rows - 1) * width, width, last_hidden.reserve(backend_, width));
    }

    const Shortlist* marginal(int depth) const override {
      return has_marginals && depth < std::ssize(marginals) ? &marginals[depth] : nullptr;
    }
    int room() const override { return has_marginals ? TokenTree::kMaxNodes - tree_.size() : 0; }

    // Hands over the waiting rows.
    PassItem waiting_item(DevicePtr<float> to) {
      backend_.copy(waiting_row(0), waiting_ * row_floats_, to);
      return prompt_item(sequence_, std::exchange(waiting_, 0));
    }

    PassItem block_item() {
      block_.clear();
      for (int row = 0; row < model_.spec_.block; ++row) {
        block_.add(row == 0 ? text_.back() : model_.spec_.mask_token, row - 1);
      }
      return {.sequence = &sequence_, .tree = &block_};
    }

    std::vector<Shortlist> marginals;
    bool has_marginals = false;
    GrowingArray<float> last_hidden;
    Sequence woven{{}};

   private:
    PassItem prompt_item(Sequence& sequence, int rows) const {
      return {.sequence = &sequence, .prompt = std::span(text_).subspan(sequence.length(), rows)};
    }

    void append(Sequence& sequence, DevicePtr<const float> features, int rows) const override {
      const PassItem item = prompt_item(sequence, rows);
      model_.inject({&item, 1}, features, rows);
    }

    Dflash& model_;
    TokenTree block_;
  };

  void inject(std::span<const PassItem> prompts, DevicePtr<const float> features, int count) {
    const auto rows = rows_.reserve(backend_, count * width_);
    backend_.project({features, count}, std::array{Projection{&in_, rows}});
    backend_.sum_rows({{rows, count, feature_norm_, spec_.stack.norm_epsilon}, spec_.stack.width, rows, false});
    stack_.inject(prompts, rows);
  }

  void inject_waiting() {
    const size_t row_floats = in_.layout.cols;
    const auto features = gathered_.reserve(backend_, texts_.size() * FeatureDrafter::kMostWaiting * row_floats);
    items_.clear();
    int count = 0;
    for (Text* text : texts_) count += items_.emplace_back(text->waiting_item(features + count * row_floats)).rows();
    inject(items_, features, count);
  }

  void make_marginals() {
    items_.clear();
    tokens_.clear();
    for (Text* text : texts_) {
      const TokenTree& block = *items_.emplace_back(text->block_item()).tree;
      for (int row = 0; row < block.size(); ++row) tokens_.push_back(block.token(row));
    }
    const int count = static_cast<int>(tokens_.size());
    const auto rows = rows_.reserve(backend_, count * width_);
    target_.embed(tokens_, rows);
    stack_.forward(items_, rows);
    backend_.sum_rows({stack_.normalized(rows, count), spec_.stack.width, rows, false});
    if (weaver_) begin_weaving(*weaver_, rows);
    head_.project({rows, count}, spec_.weaver ? spec_.weaver->pool : kShortlist);
    for (int row = 0; Text * text : texts_) {
      ++row;  // The root's row predicts nothing.
      for (Shortlist& marginal : text->marginals) head_.shortlist(row++, marginal);
      text->has_marginals = true;
    }
  }

  void begin_weaving(Weaver& weaver, DevicePtr<const float> results) {
    const size_t floats = weaver.prefix_rows() * width_;
    const auto prefixes = gathered_.reserve(backend_, texts_.size() * floats);
    std::vector<Sequence*> sequences;
    for (size_t i = 0; i < texts_.size(); ++i) {
      backend_.copy(texts_[i]->last_hidden.data(), width_, prefixes + i * floats);
      backend_.copy(results + (i * spec_.block + 1) * width_, floats - width_, prefixes + i * floats + width_);
      sequences.push_back(&texts_[i]->woven);
    }
    weaver.begin(sequences, prefixes);
  }

  Model& target_;
  Backend& backend_;
  DrafterSpec spec_;
  size_t width_;
  Matrix in_;
  DevicePtr<const float> feature_norm_;
  LayerStack stack_;
  std::optional<Weaver> weaver_;
  Weights weights_;
  DraftHead head_;

  std::vector<Text*> texts_;
  std::vector<PassItem> items_;
  std::vector<TokenId> tokens_;
  GrowingArray<float> gathered_;
  GrowingArray<float> rows_;
};

}  // namespace

std::unique_ptr<DraftModel> load_dflash(Model& target, const PackedFile& file, const DrafterSpec& spec, int vocab,
                                        int core_tokens) {
  return std::make_unique<Dflash>(target, file, WeightLoader(target.backend(), file, kDrafterPrefix), spec, vocab,
                                  core_tokens);
}

}  // namespace coppice
