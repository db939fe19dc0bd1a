#include "decode/drafters/draft_head.h"

#include <utility>

#include "model/drafter_spec.h"

namespace coppice {
namespace {

constexpr int kCoreShare = 6;  // Of the vocabulary, within these bounds.
constexpr int kFewestCoreTokens = 8192;
constexpr int kMostCoreTokens = 32768;
constexpr int kMostExtraTokens = 2048;
constexpr int kExtraStep = 256;  // The extra rows grow by this many, so that a GPU's captured passes last.
constexpr size_t kTilesPerFetch = 64;

int core_size(int vocab, int asked) {
  return std::min(vocab, asked > 0 ? asked : std::clamp(vocab / kCoreShare, kFewestCoreTokens, kMostCoreTokens));
}

}  // namespace

DraftHead::DraftHead(const Model& owner, int vocab, int core_tokens)
    : backend_(owner.backend()),
      spec_(owner.spec()),
      whole_(owner.head()),
      core_(whole_),
      extra_(whole_),
      slots_(vocab, kAbsent) {
  core_.layout.rows = core_size(vocab, core_tokens);
  extra_.layout.rows = 0;
  if (core_.layout.rows == vocab) return;
  extra_memory_ = backend_.allocate(extra_bytes(whole_.layout));
  extra_.tiles = extra_memory_.as<const std::byte>();
  extra_tiles_.resize(extra_memory_.size());
}

uint64_t DraftHead::extra_bytes(MatrixLayout layout) {
  layout.rows = kMostExtraTokens;
  return layout.bytes();
}

uint64_t DraftHead::bytes(const MatrixLayout& head, int core_tokens) {
  const int core = core_size(head.rows, core_tokens);
  const uint64_t logits = sizeof(float) * kMaxDraftBlock * (core + kMostExtraTokens);
  return logits + (core == head.rows ? 0 : 2 * extra_bytes(head) + kTilesPerFetch * head.tile_bytes());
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
  const size_t tile_bytes = whole_.layout.tile_bytes();
  const size_t floats = tile_bytes / sizeof(float);
  const auto fetched = fetched_.reserve(backend_, kTilesPerFetch * floats);
  std::vector<bool> changed(kMostExtraTokens / kTileRows);
  for (size_t first = 0; first < wanted_.size(); first += kTilesPerFetch) {
    const auto tokens = std::span(wanted_).subspan(first, std::min(kTilesPerFetch, wanted_.size() - first));
    for (size_t i = 0; i < tokens.size(); ++i) {
      backend_.copy((whole_.tiles + tokens[i] / kTileRows * tile_bytes).as<const float>(), floats,
                    fetched + i * floats);
    }
    const std::byte* tiles = backend_.view_bytes(fetched.as<const std::byte>(), tokens.size() * tile_bytes);
    for (size_t i = 0; const TokenId token : tokens) {
      const int slot = free_slot();
      copy_row(whole_.layout, tiles + i++ * tile_bytes, token % kTileRows, extra_tiles_.data(), slot);
      extras_[slot] = {token, false};
      slots_[token] = static_cast<int16_t>(slot);
      changed[slot / kTileRows] = true;
    }
  }
  wanted_.clear();
  for (size_t tile = 0; tile < changed.size(); ++tile) {
    if (!changed[tile]) continue;
    backend_.write_bytes(std::span(extra_tiles_).subspan(tile * tile_bytes, tile_bytes),
                         extra_memory_.as<std::byte>(tile * tile_bytes));
  }
  extra_.layout.rows = round_up(static_cast<int>(extras_.size()), kExtraStep);
}

void DraftHead::project(const Input& input, bool as_logits) {
  if (!wanted_.empty()) fetch_wanted();
  const size_t core = static_cast<size_t>(input.rows) * core_.layout.rows;
  const size_t extra_start = round_up(core, size_t{kBlockCols});
  const size_t all = extra_start + static_cast<size_t>(input.rows) * extra_.layout.rows;
  const auto logits = logits_.reserve(backend_, all);
  const float scale = as_logits ? spec_.logit_scale : 1;
  const float cap = as_logits ? spec_.logit_cap : 0;
  const std::array parts{Projection{&core_, logits, false, scale, cap},
                         Projection{&extra_, logits + extra_start, false, scale, cap}};
  backend_.project(input, std::span(parts).first(extras_.empty() ? 1 : 2));
  const auto viewed = backend_.view(logits, all);
  core_logits_ = viewed.first(core);
  extra_logits_ = viewed.subspan(extra_start);
}

void DraftHead::shortlist(int row, size_t count, Shortlist& out) {
  const size_t core = core_.layout.rows;
  scan_.start(core_logits_.subspan(row * core, core));
  const float floor = scan_.floor_of_best(count);
  found_.clear();
  scan_.above([&] { return floor; }, [&](TokenId token, float logit) { found_.push_back({token, logit}); });
  for (size_t at = static_cast<size_t>(row) * extra_.layout.rows; const Extra& extra : extras_) {
    if (const float logit = extra_logits_[at++]; logit >= floor) found_.push_back({extra.token, logit});
  }
  count = std::min(count, found_.size());
  std::ranges::nth_element(found_, found_.begin() + static_cast<ptrdiff_t>(count), std::greater(), &ScoredToken::score);
  out.tokens.resize(count);
  out.logits.resize(count);
  for (size_t i = 0; i < count; ++i) {
    out.tokens[i] = found_[i].token;
    out.logits[i] = found_[i].score;
  }
}

void DraftHead::add_to(int row, Shortlist& shortlist) const {
  const auto core = core_logits_.subspan(static_cast<size_t>(row) * core_.layout.rows);
  const auto extra = extra_logits_.subspan(static_cast<size_t>(row) * extra_.layout.rows);
  for (size_t i = 0; const TokenId token : shortlist.tokens) {
    shortlist.logits[i++] += token < core_.layout.rows ? core[token] : extra[slots_[token]];
  }
}

}  // namespace coppice
