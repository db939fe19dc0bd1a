#include "api/chat_prompt.h"

#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/random_id.h"
#include "text/chat_messages.h"
#include "text/chat_pictures.h"
#include "text/tokenizer.h"
#include "vision/tower.h"

namespace coppice {
namespace {

// Keeps a prompt's marks, and its count of tokens, from growing with a request of tiny pictures.
constexpr size_t kMaxPromptPictures = 1024;

// How many tokens surely lie before the last `bytes` of their text.
int tokens_before(const Tokenizer& tokenizer, std::span<const TokenId> tokens, size_t bytes) {
  size_t count = tokens.size();
  for (size_t passed = 0; count > 0 && passed <= bytes; --count) passed += tokenizer.piece(tokens[count - 1]).size();
  return static_cast<int>(count);
}

}  // namespace

ChatPrompt::ChatPrompt(Json messages, TowerLoader* towers, Render render) {
  const std::shared_ptr<const Tower> tower = has_pictures(messages) ? find_tower(messages, towers) : nullptr;
  if (!tower) {
    for (Json& message : messages) replace_pictures_by_notes(message);
    text_ = render(messages, {});
    return;
  }
  const std::string stand_in = random_id(24);
  std::vector<PromptPicture> given;
  const auto take = [&](const Json& part) {
    if (given.size() == kMaxPromptPictures)
      fail(ErrorKind::kContextLength, "the prompt is too long: it has more than {} pictures", kMaxPromptPictures);
    const auto file = std::make_shared<const std::string>(file_of_picture(part));
    given.push_back(
        {tower, file, lay_out_picture(read_picture_header(*file).upright(), tower->spec(), towers->most_tokens()), {}});
    return fmt::format("{}{:0{}}", stand_in, given.size() - 1, kPictureNumberDigits);
  };
  for (Json& message : messages) replace_pictures(message, take, "");
  place_pictures(render(messages, stand_in), stand_in, given);
}

std::shared_ptr<const Tower> ChatPrompt::find_tower(const Json& messages, TowerLoader* towers) {
  try {
    if (towers == nullptr) fail(ErrorKind::kUnsupported, "the model takes text only");
    return towers->get(false, {});
  } catch (const Error& error) {
    if (has_new_picture(messages)) throw;
    if (towers != nullptr && towers->is_possible())
      warning_ = fmt::format("warning: the model was not shown the chat's pictures: {}", error.what());
    return nullptr;
  }
}

// A picture goes where the template has just written its placeholder, or else where its stand-in is.
void ChatPrompt::place_pictures(const PromptText& rendered, std::string_view stand_in,
                                const std::vector<PromptPicture>& given) {
  const std::string_view text = rendered.text;
  const std::string& placeholder = given.front().tower->spec().marks.placeholder;
  std::string_view markup;  // The template's own, which is yet to be copied.
  size_t copied = 0;
  for (const auto& [first, end] : rendered.literal_ranges) {
    markup = text.substr(copied, first - copied);
    for (copied = first; copied < end;) {
      const std::string_view rest = text.substr(copied, end - copied);
      if (!rest.starts_with(stand_in) || rest.size() < stand_in.size() + kPictureNumberDigits) {
        const std::string_view literal = rest.substr(0, rest.find(stand_in, 1));
        text_.text += std::exchange(markup, {});
        text_.literal_ranges.emplace_back(text_.text.size(), text_.text.size() + literal.size());
        text_.text += literal;
        copied += literal.size();
        continue;
      }
      const size_t at = std::min(markup.rfind(placeholder), markup.size());
      text_.text += markup.substr(0, at);
      markup.remove_prefix(std::min(at + placeholder.size(), markup.size()));
      size_t number = 0;
      std::from_chars(&rest[stand_in.size()], rest.data() + stand_in.size() + kPictureNumberDigits, number);
      for (const std::string& mark : pictures_.emplace_back(given.at(number)).layout.marks) {
        text_.text += mark;
        places_.push_back({text_.text.size(), pictures_.size() - 1});
      }
      places_.pop_back();
      copied += stand_in.size() + kPictureNumberDigits;
    }
    text_.text += markup;
  }
  text_.text += text.substr(copied);
}

std::pair<std::vector<TokenId>, std::vector<int>> ChatPrompt::encode(const Tokenizer& tokenizer) const {
  if (places_.empty()) return {tokenizer.encode(text_), {}};
  std::vector<TokenId> tokens;
  std::vector<int> counts;
  auto range = text_.literal_ranges.begin();
  for (size_t index = 0, first = 0; index <= places_.size(); ++index) {
    const size_t end = index < places_.size() ? places_[index].offset : text_.text.size();
    PromptText piece{text_.text.substr(first, end - first), {}};
    for (; range != text_.literal_ranges.end() && range->first < end; ++range)
      piece.literal_ranges.emplace_back(range->first - first, range->second - first);
    std::ranges::copy(tokenizer.encode(piece), std::back_inserter(tokens));
    if (index < places_.size()) counts.push_back(static_cast<int>(tokens.size()));
    first = end;
  }
  return {std::move(tokens), std::move(counts)};
}

int ChatPrompt::count_tokens(const Tokenizer& tokenizer) const {
  int count = static_cast<int>(encode(tokenizer).first.size());
  for (const Place& place : places_) count += pictures_[place.picture].layout.rows_of_tile();
  return count;
}

void ChatPrompt::fill(const Tokenizer& tokenizer, bool may_continue, Request& request) const {
  auto [tokens, counts] = encode(tokenizer);
  std::vector<int> checkpoints;
  if (may_continue && !text_.literal_ranges.empty()) {
    // The next turn keeps all up to the end of the last message; an edit or another chat, all before it.
    const auto [first, end] = text_.literal_ranges.back();
    for (const size_t offset : {first, end})
      checkpoints.push_back(tokens_before(tokenizer, tokens, text_.text.size() - offset));
  }
  request.checkpoints = checkpoints;
  request.pictures = pictures_;
  request.prompt.clear();
  const TokenId filler =
      pictures_.empty() ? 0 : tokenizer.find(pictures_.front().tower->spec().marks.filler).value_or(0);
  int copied = 0;
  for (size_t index = 0; index < places_.size(); ++index) {
    request.prompt.insert(request.prompt.end(), tokens.begin() + copied, tokens.begin() + counts[index]);
    copied = counts[index];
    PromptPicture& picture = request.pictures[places_[index].picture];
    picture.firsts.push_back(static_cast<int>(request.prompt.size()));
    request.prompt.insert(request.prompt.end(), picture.layout.rows_of_tile(), filler);
    for (size_t i = 0; i < checkpoints.size(); ++i)
      request.checkpoints[i] += checkpoints[i] >= copied ? picture.layout.rows_of_tile() : 0;
  }
  request.prompt.insert(request.prompt.end(), tokens.begin() + copied, tokens.end());
  if (may_continue && !pictures_.empty()) request.checkpoints.push_back(request.pictures.back().end());
  std::ranges::sort(request.checkpoints);
}

}  // namespace coppice
