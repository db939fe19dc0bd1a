#include "decode/drafters/token_clusters.h"

#include <cmath>

namespace coppice {
namespace {

// Moves the highest to the front, and drops the rest.
void keep_highest(size_t count, std::vector<ScoredToken>& entries) {
  if (entries.size() <= count) return;
  std::ranges::nth_element(entries, entries.begin() + static_cast<ptrdiff_t>(count), std::greater(),
                           &ScoredToken::score);
  entries.resize(count);
}

void rank_if_a_number(TokenId token, float score, std::vector<ScoredToken>& entries) {
  if (!std::isnan(score)) entries.push_back({token, score});
}

}  // namespace

TokenClusters::TokenClusters(Backend& backend, WeightLoader& weights, const DrafterSpec& spec, const Matrix& head,
                             int vocab)
    : backend_(backend),
      active_(spec.assistant.value().active_clusters),
      centroids_(weights.matrix("drafter.centroids", spec.assistant.value().clusters, spec.stack.width)),
      ordered_memory_(backend.allocate(head.layout.bytes())),
      ordered_(head),
      tokens_(head.layout.rows, -1) {
  const std::string name = "drafter.clusters";
  const auto listed = backend.view(weights.vector(name, head.layout.rows), tokens_.size());
  std::vector<bool> is_placed(vocab);
  std::vector<RowMove> moves;
  for (int row = 0; row < head.layout.rows; ++row) {
    const bool is_token = listed[row] >= 0 && listed[row] < static_cast<float>(head.layout.rows);
    if (!is_token) weights.reject(name, "lists a token outside the vocabulary");
    const auto token = static_cast<TokenId>(listed[row]);
    if (token >= vocab || is_placed[token]) continue;
    is_placed[token] = true;
    tokens_[row] = token;
    moves.push_back({token, row});
  }
  backend.copy_rows(head, moves, ordered_memory_.as<std::byte>());
  ordered_.tiles = ordered_memory_.as<const std::byte>();
}

uint64_t TokenClusters::bytes(const DrafterSpec& spec, const MatrixLayout& head) {
  const AssistantSpec& assistant = spec.assistant.value();
  const uint64_t listed = uint64_t{1} * head.rows / assistant.clusters * assistant.active_clusters;
  // A listed token has its row and its logit, and three more words while the head works on it.
  return head.bytes() + sizeof(float) * (head.rows + kMaxDraftBlock * (assistant.clusters + 5 * listed));
}

void TokenClusters::shortlist(const Input& input, DraftHead& head, size_t count, std::span<Shortlist> out) {
  const size_t clusters = centroids_.layout.rows;
  const auto scores = scores_.reserve(backend_, out.size() * clusters);
  backend_.project(input, std::array{Projection{&centroids_, scores}});
  const auto viewed = backend_.view(scores, out.size() * clusters);
  for (size_t row = 0; row < out.size(); ++row) list_members(viewed.subspan(row * clusters, clusters), out[row]);
  head.add_products(input, out);
  for (Shortlist& shortlist : out) keep_best(count, shortlist);
}

// Until `keep_best`, a shortlist holds rows of the ordered head in place of tokens.
void TokenClusters::list_members(std::span<const float> scores, Shortlist& out) {
  ranked_.clear();
  for (int cluster = 0; cluster < std::ssize(scores); ++cluster) rank_if_a_number(cluster, scores[cluster], ranked_);
  keep_highest(active_, ranked_);
  const int size = ordered_.layout.rows / centroids_.layout.rows;
  out.tokens.clear();
  for (const auto [cluster, score] : ranked_) {
    for (int row = cluster * size; row < (cluster + 1) * size; ++row) {
      if (tokens_[row] >= 0) out.tokens.push_back(row);
    }
  }
  out.logits.assign(out.tokens.size(), 0);
}

void TokenClusters::keep_best(size_t count, Shortlist& shortlist) {
  ranked_.clear();
  for (size_t i = 0; i < shortlist.tokens.size(); ++i)
    rank_if_a_number(tokens_[shortlist.tokens[i]], shortlist.logits[i], ranked_);
  keep_highest(count, ranked_);
  shortlist.tokens.clear();
  shortlist.logits.clear();
  for (const auto [token, logit] : ranked_) {
    shortlist.tokens.push_back(token);
    shortlist.logits.push_back(logit);
  }
}

}  // namespace coppice
