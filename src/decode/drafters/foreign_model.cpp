#include "decode/drafters/foreign_model.h"

#include <cmath>

namespace coppice {
namespace {

// A look ahead is worth its token's probability times the chance that the target's token goes on past it, over the
// place of its row among those that were asked for. On bench/tuning_prompts.jsonl, a third of these gains no tokens,
// and three times the first loses 6% of them on math.
constexpr float kWorthAPass = 0.15F;
constexpr float kWorthARow = 0.03F;
constexpr int kMostLooksAhead = 3;

constexpr float kFaintest = 1e-3F;    // Less likely tokens are not translated.
constexpr float kUnforeseen = 1e-4F;  // Stands for the probability of one that is in no shortlist.
constexpr int kRowsForANode = 3;      // Of the drafter's own tree, which it is seldom wrong to count on.

// It has a tree in the drafter's own tokens. A node of the target's is a node of that and some pending text. The
// target's next token is whatever starts the drafter's ways of going on from there, so one row may take several passes.
class ForeignSession final : public DraftSession {
 public:
  struct Look {
    int node;
    TokenId token;
    float worth;
  };

  ForeignSession(DraftModel& small, const Translation& translation)
      : translation_(translation), head_(small.head()), own_(small.new_drafter()) {}

  void follow(std::span<const TokenId> text, size_t kept) override {
    size_t own_kept = settled_.size();
    if (kept < marks_.size()) {
      own_kept = own_length(static_cast<int>(kept));
      settled_.resize(1);
      pending_.clear();
      marks_.clear();
    }
    for (const TokenId token : text.subspan(marks_.size())) {
      translation_.advance(token, pending_, settled_);
      marks_.push_back(static_cast<int>(settled_.size()));
    }
    last_ = text.empty() ? -1 : text.back();
    own_->follow(settled_, std::min(own_kept, followed_));
    for (const TokenId token : std::span(settled_).subspan(own_kept)) head_.want(token);
    followed_ = settled_.size();
    forget_tree();
  }

  int own_length(int length) const override {
    return length == 0 ? 0 : marks_[std::min<size_t>(length, marks_.size()) - 1];
  }
  std::span<const TokenId> own_text() const override { return settled_; }
  bool read(int end) override { return can_draft() && own_->read(own_length(end)); }
  Sequence save() const override { return own_->save(); }

  void restore(std::optional<Sequence> state, int length) override {
    own_->restore(std::move(state), own_length(length));
    forget_tree();
  }

  bool can_draft() const override {
    return own_->can_draft() && std::ssize(settled_) <= most_foreign_tokens(static_cast<int>(marks_.size()));
  }
  int room() const override { return own_->room() / kRowsForANode; }

  int add(TokenId token, int parent) override {
    Place place{-1, pending_, last_};
    if (parent < 0) {
      place.node = add_step(-1, settled_.back());
    } else {
      place = {places_[parent].node, places_[parent].pending, token};
      std::vector<TokenId> settled;
      translation_.advance(token, place.pending, settled);
      for (const TokenId own : settled) place.node = step_after(place.node, own);
    }
    for (int node = place.node; const TokenId own : translation_.spell_pending(place.pending))
      node = step_after(node, own);
    places_.push_back(std::move(place));
    return static_cast<int>(places_.size()) - 1;
  }

  // The rest is for the model.
  DraftSession* own() const { return own_.get(); }
  size_t waiting_steps() const { return waiting_.size(); }
  size_t waiting_places() const { return places_.size() - answered_; }
  void answered() { answered_ = places_.size(); }

  void take(std::span<const Shortlist> shortlists) {
    for (size_t i = 0; i < waiting_.size(); ++i) {
      const Shortlist& logits = shortlists[i];
      const float log_total = logits.tokens.empty() ? 0 : logits.log_total();
      Step& step = steps_[waiting_[i]];
      for (size_t j = 0; j < logits.tokens.size(); ++j)
        step.next.push_back({logits.tokens[j], std::exp(logits.logits[j] - log_total)});
      step.is_known = true;
    }
    waiting_.clear();
  }

  // Fills in what is known so far for each waiting place, and returns the greatest worth of looking further.
  float translate(std::span<Shortlist> out) {
    looks_.clear();
    float best = 0;
    for (size_t row = 0; row < out.size(); ++row) {
      const Place& place = places_[answered_ + row];
      const size_t first_look = looks_.size();
      masses_.clear();
      if (place.node >= 0) spread(place, place.node, "", 1);
      float total = 0;
      for (const ScoredToken& mass : masses_) total += mass.score;
      out[row] = {};
      for (const auto [token, mass] : masses_) {
        out[row].tokens.push_back(token);
        out[row].logits.push_back(std::log(mass / total));
      }
      for (Look& look : std::span(looks_).subspan(first_look)) {
        look.worth /= total * static_cast<float>(row + 1);
        best = std::max(best, look.worth);
      }
    }
    return best;
  }

  void look_ahead() {
    for (const Look& look : looks_) {
      if (look.worth > kWorthARow) step_after(look.node, look.token);
    }
  }

 private:
  struct Place {
    int node;  // Negative if the drafter's tree had no room.
    std::string pending;
    TokenId last;
  };
  struct Step {
    int parent = -1;
    TokenId token = -1;
    bool is_known = false;
    std::vector<ScoredToken> next{};  // With probabilities.
  };

  void forget_tree() {
    steps_.clear();
    places_.clear();
    waiting_.clear();
    answered_ = 0;
  }

  int add_step(int parent, TokenId token) {
    const int node = own_->add(token, parent);
    steps_.resize(node + 1);
    steps_[node] = {parent, token};
    waiting_.push_back(node);
    return node;
  }

  int find_step(int parent, TokenId token) const {
    const auto found =
        std::ranges::find_if(steps_, [&](const Step& step) { return step.parent == parent && step.token == token; });
    return found == steps_.end() ? -1 : static_cast<int>(found - steps_.begin());
  }

  int step_after(int parent, TokenId token) {
    if (parent < 0) return -1;
    const int known = find_step(parent, token);
    return known >= 0 || own_->room() <= 0 ? known : add_step(parent, token);
  }

  void add_mass(TokenId token, float mass) {
    if (token < 0 || !(mass > 0)) return;
    const auto known = std::ranges::find(masses_, token, &ScoredToken::token);
    if (known == masses_.end()) return masses_.push_back({token, mass});
    known->score += mass;
  }

  // The target would have written a longer token than its last, had that text been coming.
  bool is_ruled_out(const Place& place, const std::string& coming) const {
    const Lexicon& target = translation_.target();
    if (place.last >= target.size() || target[place.last].is_special) return false;
    const std::string_view last = target[place.last].piece;
    const TokenId longest = target.longest_start_of(std::string(last) + coming);
    return longest >= 0 && target[longest].piece.size() > last.size();
  }

  // Shares out the probability of a node of the drafter's, which is `spelled` past the place's own.
  void spread(const Place& place, int node, const std::string& spelled, float probability) {
    const Lexicon& own = translation_.own();
    const Lexicon& target = translation_.target();
    const std::string& pending = place.pending;
    const std::vector<ScoredToken>& next = steps_[node].next;
    for (int child = node + 1; spelled.size() < pending.size() && child < std::ssize(steps_); ++child) {
      if (steps_[child].parent != node || !steps_[child].is_known) continue;
      const std::string longer = spelled + std::string(own[steps_[child].token].piece);
      const auto listed = std::ranges::find(next, steps_[child].token, &ScoredToken::token);
      if (pending.starts_with(longer))
        spread(place, child, longer, probability * (listed == next.end() ? kUnforeseen : listed->score));
    }
    const bool is_ahead = spelled.size() > pending.size();
    float left = 1;
    for (const auto [token, chance] : next) {
      if (chance < kFaintest) continue;
      if (own[token].is_special) {
        if (spelled.size() == pending.size()) add_mass(translation_.target_stop(), probability * chance);
        continue;
      }
      const std::string longer = spelled + std::string(own[token].piece);
      if (longer.size() <= pending.size() || !longer.starts_with(pending)) continue;
      const std::string coming = longer.substr(pending.size());
      if (!is_ahead && is_ruled_out(place, coming)) continue;
      left -= chance;
      const float goes_on = translation_.chance_to_go_on(coming);
      if (const int child = goes_on > 0 ? find_step(node, token) : -1; child >= 0 && steps_[child].is_known) {
        spread(place, child, longer, probability * chance);
        continue;
      }
      if (goes_on > 0) looks_.push_back({node, token, probability * chance * goes_on});
      add_mass(target.longest_start_of(coming), probability * chance);
    }
    if (is_ahead)
      add_mass(target.longest_start_of(std::string_view(spelled).substr(pending.size())), probability * left);
  }

  const Translation& translation_;
  DraftHead& head_;
  std::unique_ptr<DraftSession> own_;

  std::vector<TokenId> settled_ = {translation_.opening()};
  size_t followed_ = 0;
  std::vector<int> marks_;  // How many were settled after each of the target's tokens.
  std::string pending_;
  TokenId last_ = -1;

  std::vector<Step> steps_;  // By node of the drafter's tree.
  std::vector<int> waiting_;
  std::vector<Place> places_;
  size_t answered_ = 0;
  std::vector<ScoredToken> masses_;
  std::vector<Look> looks_;
};

class ForeignModel final : public DraftModel {
 public:
  ForeignModel(std::unique_ptr<DraftModel> small, Translation translation)
      : small_(std::move(small)), translation_(std::move(translation)) {
    traits_ = small_->traits();
  }

  DraftHead& head() override { return small_->head(); }
  const Model* small_model() const override { return small_->small_model(); }
  uint64_t state_bytes(int tokens) const override { return small_->state_bytes(most_foreign_tokens(tokens)); }
  std::unique_ptr<DraftSession> new_drafter() override {
    return std::make_unique<ForeignSession>(*small_, translation_);
  }

  void want(TokenId token) override {
    const Lexicon& target = translation_.target();
    if (token >= target.size() || target[token].is_special) return;
    head().want(translation_.own().longest_start_of(target[token].piece));
  }

  int run(std::span<DraftSession* const> drafters, std::span<Shortlist> out) override {
    sessions_.clear();
    for (DraftSession* drafter : drafters) sessions_.push_back(static_cast<ForeignSession*>(drafter));
    for (int looks = 0;; ++looks) {
      pass_waiting_steps();
      float best = 0;
      for (auto rest = out; ForeignSession * session : sessions_) {
        best = std::max(best, session->translate(rest.first(session->waiting_places())));
        rest = rest.subspan(session->waiting_places());
      }
      if (best < kWorthAPass || looks == kMostLooksAhead) break;
      for (ForeignSession* session : sessions_) session->look_ahead();
    }
    for (ForeignSession* session : sessions_) session->answered();
    return static_cast<int>(out.size());
  }

 private:
  void pass_waiting_steps() {
    std::vector<DraftSession*> own;
    size_t rows = 0;
    for (const ForeignSession* session : sessions_) {
      if (session->waiting_steps() > 0) own.push_back(session->own());
      rows += session->waiting_steps();
    }
    if (rows == 0) return;
    shortlists_.resize(std::max(shortlists_.size(), rows));
    auto rest = std::span(shortlists_).first(rows);
    small_->run(own, rest);
    for (ForeignSession* session : sessions_) {
      const size_t count = session->waiting_steps();
      session->take(rest.first(count));
      rest = rest.subspan(count);
    }
  }

  std::unique_ptr<DraftModel> small_;
  Translation translation_;
  std::vector<ForeignSession*> sessions_;
  std::vector<Shortlist> shortlists_;
};

}  // namespace

std::unique_ptr<DraftModel> make_foreign_draft_model(std::unique_ptr<DraftModel> small, Translation translation) {
  return std::make_unique<ForeignModel>(std::move(small), std::move(translation));
}

}  // namespace coppice
