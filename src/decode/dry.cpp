#include "decode/dry.h"

#include <map>

namespace coppice {
namespace {

constexpr double kLargestDryPenalty = 1e30;  // So that a logit stays finite.

// How many of the last tokens follow the last breaker, which may be spelt by several.
size_t tokens_since_breaker(const Sampling& sampling, std::span<const TokenId> text) {
  text = text.last(std::min<size_t>(text.size(), kLongestDryRepeat));
  if (sampling.dry_sequence_breakers.empty()) return text.size();
  std::string bytes;
  std::vector<size_t> starts;
  for (const TokenId token : text) {
    starts.push_back(bytes.size());
    bytes += sampling.piece_of(token);
  }
  size_t end = 0;
  for (const std::string& breaker : sampling.dry_sequence_breakers) {
    if (const size_t found = bytes.rfind(breaker); found != std::string::npos)
      end = std::max(end, found + breaker.size());
  }
  return starts.end() - std::ranges::lower_bound(starts, end);
}

bool holds_breaker(const Sampling& sampling, TokenId token) {
  return std::ranges::any_of(sampling.dry_sequence_breakers, [&](const std::string& breaker) {
    return sampling.piece_of(token).find(breaker) != std::string_view::npos;
  });
}

}  // namespace

std::vector<ScoredToken> dry_penalties(const Sampling& sampling, std::span<const TokenId> text) {
  if (sampling.dry_penalty_last_n >= 0) text = text.last(std::min<size_t>(text.size(), sampling.dry_penalty_last_n));
  const size_t allowed = sampling.dry_allowed_length;
  const size_t limit = tokens_since_breaker(sampling, text);
  if (limit < allowed) return {};

  std::map<TokenId, size_t> longest;  // For each token, the repeat that it would extend.
  for (size_t next = 1; next < text.size(); ++next) {
    size_t length = 0;
    while (length < std::min(limit, next) && text[next - 1 - length] == text[text.size() - 1 - length]) ++length;
    if (length >= allowed) longest[text[next]] = std::max(longest[text[next]], length);
  }
  std::vector<ScoredToken> penalties;
  for (const auto& [token, length] : longest) {
    if (holds_breaker(sampling, token)) continue;
    const double penalty = sampling.dry_multiplier * std::pow(sampling.dry_base, static_cast<double>(length - allowed));
    penalties.push_back({token, static_cast<float>(std::min(penalty, kLargestDryPenalty))});
  }
  return penalties;
}

}  // namespace coppice
