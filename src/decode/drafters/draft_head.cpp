#include "decode/drafters/draft_head.h"

#include <utility>

#include "format/tiles.h"
#include "model/drafter_spec.h"

namespace coppice {
namespace {

constexpr int kCoreShare = 6;  // Of the vocabulary, within these bounds.
constexpr int kFewestCoreTokens = 8192;
constexpr int kMostCoreTokens = 32768;
constexpr int kMostExtraTokens = 2048;
constexpr int kExtraStep = 256;  // The extra rows grow by this many, so that a GPU's captured passes last.

int core_size(int vocab, int asked) {
  return std::min(vocab, asked > 0 ? asked : std::clamp(vocab / kCoreShare, kFewestCoreTokens, kMostCoreTokens));
}

}  // namespace

DraftHead::DraftHead(Backend& backend, const ModelSpec& spec, const Matrix& head, int vocab, int core_tokens)
    : backend_(backend),
      device_(backend_.sampler()),
      spec_(spec),
      whole_(head),
      core_(whole_),
      extra_(whole_),
      slots_(vocab, kAbsent) {
  core_.layout.rows = core_size(vocab, core_tokens);
  extra_.layout.rows = 0;
  if (whole_.output_signs) {
    // Its rows are rotated in groups, so none can be copied alone, and there are no extra tokens.
    core_.layout.rows = std::max(core_.layout.rows / kGroupCols, 1) * kGroupCols;
    slots_.clear();
  }
  if (core_.layout.rows >= std::ssize(slots_)) return;
  extra_memory_ = backend_.allocate(extra_bytes(whole_.layout));
  extra_.tiles = extra_memory_.as<const std::byte>();
}

uint64_t DraftHead::extra_bytes(MatrixLayout layout) {
  layout.rows = kMostExtraTokens;
  return layout.bytes();
}

uint64_t DraftHead::bytes(const MatrixLayout& head, int core_tokens) {
  const int core = core_size(head.rows, core_tokens);
  const uint64_t logits = sizeof(float) * kMaxDraftBlock * (core + kMostExtraTokens);
  return logits + (core == head.rows ? 0 : extra_bytes(head));
}

void DraftHead::want(TokenId token) {
  if (token < core_.layout.rows || token >= std::ssize(slots_)) return;
  int16_t& slot = slots_[token];
  if (slot >= 0) extras_[slot].wanted_again = true;
  if (slot != kAbsent) return;
  slot = kWanted;
  wanted_.push_back(token);
}

// A token that is wanted again gets a second chance.
int DraftHead::free_slot() {
  if (extras_.size() < kMostExtraTokens) {
    extras_.emplace_back();
    return static_cast<int>(extras_.size()) - 1;
  }
  do {
    hand_ = (hand_ + 1) % extras_.size();
  } while (std::exchange(extras_[hand_].wanted_again, false));
  slots_[extras_[hand_].token] = kAbsent;
  return static_cast<int>(hand_);
}

void DraftHead::fetch_wanted() {
  for (const TokenId token : wanted_) {
    const int slot = free_slot();
    extras_[slot] = {token, false};
    slots_[token] = static_cast<int16_t>(slot);
  }
  moves_.clear();
  for (const TokenId token : wanted_) {
    if (slots_[token] >= 0) moves_.push_back({token, slots_[token]});  // Otherwise a later one has taken its place.
  }
  wanted_.clear();
  backend_.copy_rows(whole_, moves_, extra_memory_.as<std::byte>());
  extra_.layout.rows = round_up(static_cast<int>(extras_.size()), kExtraStep);
}

void DraftHead::multiply(const Input& input, float scale, float cap, std::span<const TokenId> needed) {
  if (!wanted_.empty()) fetch_wanted();
  extra_start_ = round_up(static_cast<size_t>(input.rows) * core_.layout.rows, size_t{kBlockCols});
  logit_count_ = extra_start_ + static_cast<size_t>(input.rows) * extra_.layout.rows;
  const auto logits = logits_.reserve(backend_, logit_count_);
  const std::array parts{Projection{&core_, logits, false, scale, cap, needed.data(), static_cast<int>(needed.size())},
                         Projection{&extra_, logits + extra_start_, false, scale, cap}};
  backend_.project(input, std::span(parts).first(extras_.empty() ? 1 : 2));
}

void DraftHead::project(const Input& input, size_t count) {
  multiply(input, spec_.logit_scale, spec_.logit_cap);
  count_ = std::min(count, core_.layout.rows + extras_.size());
  if (device_ == nullptr) {
    viewed_ = backend_.view(logits_.data(), logit_count_);
    return;
  }
  selected_ = device_->select_best({logits_.data(), logits_.data() + extra_start_, input.rows, core_.layout.rows,
                                    static_cast<int>(extras_.size()), extra_.layout.rows},
                                   static_cast<int>(count_));
}

void DraftHead::shortlist(int row, Shortlist& out) {
  if (device_ == nullptr) return select_on_host(row, out);
  out.tokens.resize(count_);
  out.logits.resize(count_);
  for (size_t i = 0; const auto [col, logit] : selected_.subspan(row * count_, count_)) {
    out.tokens[i] = col < core_.layout.rows ? col : extras_[col - core_.layout.rows].token;
    out.logits[i++] = logit;
  }
}

void DraftHead::select_on_host(int row, Shortlist& out) {
  scan_.start(viewed_.subspan(place_of(row, 0), core_.layout.rows));
  const float floor = scan_.floor_of_best(count_);
  found_.clear();
  scan_.above([&] { return floor; }, [&](TokenId token, float logit) { found_.push_back({token, logit}); });
  for (size_t at = extra_start_ + static_cast<size_t>(row) * extra_.layout.rows; const Extra& extra : extras_) {
    if (const float logit = viewed_[at++]; logit >= floor) found_.push_back({extra.token, logit});
  }
  const size_t count = std::min(count_, found_.size());
  std::ranges::nth_element(found_, found_.begin() + static_cast<ptrdiff_t>(count), std::greater(), &ScoredToken::score);
  out.tokens.resize(count);
  out.logits.resize(count);
  for (size_t i = 0; i < count; ++i) {
    out.tokens[i] = found_[i].token;
    out.logits[i] = found_[i].score;
  }
}

size_t DraftHead::place_of(int row, TokenId token) const {
  if (token < core_.layout.rows) return static_cast<size_t>(row) * core_.layout.rows + token;
  return extra_start_ + static_cast<size_t>(row) * extra_.layout.rows + slots_[token];
}

void DraftHead::add_products(const Input& input, std::span<Shortlist> shortlists) {
  listed_.clear();
  for (const Shortlist& shortlist : shortlists)
    listed_.insert(listed_.end(), shortlist.tokens.begin(), shortlist.tokens.end());
  for (TokenId& token : listed_) token = std::min(token, core_.layout.rows - 1);
  multiply(input, 1, 0, listed_);
  places_.clear();
  for (int row = 0; const Shortlist& shortlist : shortlists) {
    const size_t first = places_.size();
    places_.resize(first + shortlist.tokens.size());
    std::ranges::transform(shortlist.tokens, places_.data() + first,
                           [&](TokenId token) { return place_of(row, token); });
    ++row;
  }
  if (device_ != nullptr) {
    for (const float* next = device_->gather(logits_.data(), places_).data(); Shortlist & shortlist : shortlists) {
      for (float& logit : shortlist.logits) logit += *next++;
    }
    return;
  }
  const auto products = backend_.view(logits_.data(), logit_count_);
  for (auto place = places_.begin(); Shortlist & shortlist : shortlists) {
    for (float& logit : shortlist.logits) logit += products[*place++];
  }
}

}  // namespace coppice
