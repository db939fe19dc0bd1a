#include "decode/drafters/draft_model.h"
#include "model/prefill.h"

namespace coppice {
namespace {

constexpr int kMostRidingTokens = 8;

// It keeps the KV of the nodes that turn out right. Left idle it falls behind the text, and catches up when next asked:
// its tree then starts with the unseen text, as a chain.
class SmallDraftSession final : public DraftSession {
 public:
  explicit SmallDraftSession(Model& model) : model_(model), sequence_(model.new_sequence()) {}

  void follow(std::span<const TokenId> text, size_t kept) override {
    // The last token stays out of the cache, since the next draft needs its logits.
    const size_t cacheable = text.empty() ? 0 : text.size() - 1;
    const int length = sequence_.length();
    sequence_.truncate(static_cast<int>(std::min(kept, cacheable)));
    std::array<int, TokenTree::kMaxNodes> path{};
    size_t count = 0;
    if (kept == text_.size() && sequence_.length() == length) {
      for (int node = -1; sequence_.length() + count < cacheable; path[count++] = node) {
        node = tree_.child(node, text[sequence_.length() + count]);
        if (node < 0 || node >= passed_) break;
      }
    }
    sequence_.commit(std::span(path).first(count));
    text_.resize(kept);
    text_.insert(text_.end(), text.begin() + static_cast<ptrdiff_t>(kept), text.end());
    end_tree();
  }

  // A short stretch is left to ride along with the next pass.
  bool read(int end) override {
    const int count = std::min(unseen(), end - sequence_.length());
    if (count <= kMostRidingTokens || !can_draft()) return false;
    prefill(model_, sequence_, std::span(text_).subspan(sequence_.length(), std::min(count, 2 * kFewestChunkRows)),
            false);
    return true;
  }

  std::span<const TokenId> own_text() const override { return text_; }
  Sequence save() const override { return sequence_.snapshot(); }

  void restore(std::optional<Sequence> state, int /*length*/) override {
    sequence_ = state ? std::move(*state) : model_.new_sequence();
    sequence_.truncate(std::max(static_cast<int>(text_.size()) - 1, 0));
    end_tree();
  }

  bool can_draft() const override { return std::ssize(text_) <= model_.spec().context; }
  int room() const override { return TokenTree::kMaxNodes - std::max(tree_.size(), kMostRidingTokens); }

  int add(TokenId token, int parent) override {
    if (parent < 0) {
      while (read(INT32_MAX)) continue;
      for (const TokenId missed : std::span(text_).subspan(sequence_.length(), unseen())) {
        parent = tree_.add(missed, parent);
      }
    }
    return DraftSession::add(token, parent);
  }

  PassItem item() { return take_item(sequence_); }

 private:
  int unseen() const { return static_cast<int>(text_.size()) - 1 - sequence_.length(); }

  Model& model_;
  Sequence sequence_;
  std::vector<TokenId> text_;
};

class SmallModel final : public DraftModel {
 public:
  SmallModel(std::unique_ptr<Model> model, int vocab, int core_tokens)
      : model_(std::move(model)), head_(*model_, vocab, core_tokens) {
    traits_.traffic = model_->traffic();
    traits_.traffic.shared += head_.traffic() - model_->head().layout.bytes();
  }

  DraftHead& head() override { return head_; }
  const Model* small_model() const override { return model_.get(); }
  uint64_t state_bytes(int tokens) const override {
    return model_->stage(0).footprint().state_bytes(std::min(tokens, model_->spec().context + TokenTree::kMaxNodes));
  }
  std::unique_ptr<DraftSession> new_drafter() override { return std::make_unique<SmallDraftSession>(*model_); }

  int run(std::span<DraftSession* const> drafters, std::span<Shortlist> out) override {
    items_.clear();
    for (DraftSession* drafter : drafters) items_.push_back(static_cast<SmallDraftSession*>(drafter)->item());
    std::vector<PassItem> without_logits = items_;
    int rows = 0;
    for (PassItem& item : without_logits) {
      item.logit_rows = 0;
      rows += item.rows();
    }
    const auto hidden = model_->forward(without_logits, {.features = {.hidden = true}}).hidden;
    head_.project({gather_logit_rows(model_->backend(), items_, hidden, model_->spec().width, asking_),
                   static_cast<int>(out.size())},
                  kShortlist);
    for (int row = 0; Shortlist & shortlist : out) head_.shortlist(row++, shortlist);
    return rows;
  }

 private:
  std::unique_ptr<Model> model_;
  DraftHead head_;
  std::vector<PassItem> items_;
  GrowingArray<float> asking_;
};

}  // namespace

std::unique_ptr<DraftModel> make_small_draft_model(std::unique_ptr<Model> model, int vocab, int core_tokens) {
  return std::make_unique<SmallModel>(std::move(model), vocab, core_tokens);
}

}  // namespace coppice
