#include "decode/drafters/translation.h"

#include <algorithm>

namespace coppice {
namespace {

constexpr size_t kMostPendingBytes = 40;
constexpr int kCommonTokens = 65536;  // Later ones are too rare to look ahead for.

// Tokenizers number their tokens roughly by frequency, which falls as in Zipf's law.
float frequency_of(TokenId token) { return 1 / static_cast<float>(token + 500); }

bool is_space(std::string_view text) { return text.find_first_not_of(" \t\r\n") == text.npos; }

}  // namespace

Lexicon::Lexicon(std::vector<Entry> entries) : entries_(std::move(entries)) {
  for (TokenId token = 0; token < size(); ++token) {
    if (entries_[token].is_special) {
      specials_.emplace(entries_[token].piece, token);
    } else if (!entries_[token].piece.empty()) {
      sorted_.push_back(token);
    }
  }
  // Of two with one piece, the later is found. A byte's stand-in comes before the letter itself.
  std::ranges::stable_sort(sorted_, {}, [&](TokenId token) { return entries_[token].piece; });
}

// The nearest piece below the text either starts it, or shows how much of it any can share.
TokenId Lexicon::longest_start_of(std::string_view text) const {
  for (auto end = sorted_.end(); !text.empty();) {
    end =
        std::ranges::upper_bound(sorted_.begin(), end, text, {}, [&](TokenId token) { return entries_[token].piece; });
    if (end == sorted_.begin()) break;
    const std::string_view piece = entries_[end[-1]].piece;
    if (text.starts_with(piece)) return end[-1];
    text = text.substr(0, std::ranges::mismatch(text, piece).in1 - text.begin());
  }
  return -1;
}

TokenId Lexicon::special(std::string_view piece) const {
  const auto found = specials_.find(piece);
  return found == specials_.end() ? -1 : found->second;
}

Translation::Translation(Lexicon target, Lexicon own, Encode encode, std::span<const TokenId> target_stops)
    : target_(std::move(target)),
      own_(std::move(own)),
      encode_(std::move(encode)),
      opening_(std::max(own_.longest_start_of("\n"), 0)) {
  std::ranges::copy_if(target_stops, std::back_inserter(stops_), [&](TokenId token) { return token < target_.size(); });
  for (TokenId token = 0; token < std::min(target_.size(), kCommonTokens); ++token) {
    const auto [piece, is_special] = target_[token];
    if (is_special) continue;
    for (const Spelled& part : spell_greedily(piece)) {
      if (part.start > 0) longer_tokens_[piece.substr(0, part.start)] += frequency_of(token);
    }
  }
}

// A byte that the drafter has no token for is left out.
std::vector<Translation::Spelled> Translation::spell_greedily(std::string_view text) const {
  std::vector<Spelled> parts;
  for (size_t at = 0; at < text.size();) {
    const TokenId token = own_.longest_start_of(text.substr(at));
    if (token >= 0) parts.push_back({token, at});
    at += token >= 0 ? own_[token].piece.size() : 1;
  }
  return parts;
}

// The tokenizer refuses part of a character, and may normalise a text or put a space before it.
std::vector<Translation::Spelled> Translation::spell(std::string_view text) const {
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte >= 0x80; })) return spell_greedily(text);
  std::vector<Spelled> parts;
  std::string spelled;
  for (const TokenId token : encode_(text)) {
    if (token >= own_.size()) return spell_greedily(text);
    parts.push_back({token, spelled.size()});
    spelled += own_[token].piece;
  }
  return spelled == text ? parts : spell_greedily(text);
}

// Most small models know ChatML's two markers, and every template has something like them.
TokenId Translation::own_special(TokenId token) const {
  const std::string_view piece = target_[token].piece;
  if (const TokenId same = own_.special(piece); same >= 0) return same;
  const TokenId like = std::ranges::count(stops_, token) > 0 ? own_.special("<|im_end|>")
                       : piece.find("start") != piece.npos   ? own_.special("<|im_start|>")
                                                             : -1;
  return like >= 0 ? like : opening_;
}

void Translation::advance(TokenId token, std::string& pending, std::vector<TokenId>& settled) const {
  const bool is_special = token >= target_.size() || target_[token].is_special;
  if (!is_special) pending += target_[token].piece;
  const std::vector<Spelled> parts = spell(pending);
  size_t count = is_special || parts.empty() ? parts.size() : parts.size() - 1;
  const auto from = [&](size_t part) { return std::string_view(pending).substr(parts[part].start); };
  while (!is_special && count > 0 && is_space(from(count - 1)) && from(count - 1).size() <= kMostPendingBytes) --count;
  for (size_t part = 0; part < count; ++part) settled.push_back(parts[part].token);
  pending.erase(0, count < parts.size() ? parts[count].start : pending.size());
  if (is_special) settled.push_back(token < target_.size() ? own_special(token) : opening_);
}

// White space is spelled otherwise at the end of a text than before a word, and few tokenizers join it to a digit.
std::vector<TokenId> Translation::spell_pending(const std::string& pending) const {
  std::vector<Spelled> parts = spell(is_space(pending) ? pending + "0" : pending);
  if (!parts.empty() && parts.back().start == pending.size()) {
    parts.pop_back();
  } else if (is_space(pending)) {
    parts = spell(pending);
  }
  std::vector<TokenId> tokens(parts.size());
  std::ranges::transform(parts, tokens.begin(), &Spelled::token);
  return tokens;
}

float Translation::chance_to_go_on(std::string_view text) const {
  const auto longer = longer_tokens_.find(text);
  if (longer == longer_tokens_.end()) return 0;
  const TokenId token = target_.longest_start_of(text);
  const bool is_token = token >= 0 && target_[token].piece.size() == text.size();
  return longer->second / (longer->second + (is_token ? frequency_of(token) : 0));
}

}  // namespace coppice
