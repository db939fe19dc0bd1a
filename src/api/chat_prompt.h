#pragma once

#include "api/tower_loader.h"
#include "engine/request.h"
#include "text/prompt_text.h"

namespace coppice {

class Tokenizer;

// A conversation's prompt, with its pictures.
class ChatPrompt {
 public:
  using Render = FunctionRef<PromptText(const Json& messages, std::string_view picture_stand_in)>;

  // If there is no tower, pictures become notes, but one in the new message is an error. `towers` may be null.
  ChatPrompt(Json messages, TowerLoader* towers, Render render);

  // It has the marks around each picture, and nothing for its rows. It may be added to.
  PromptText& text() { return text_; }
  const std::string& warning() const { return warning_; }
  int count_tokens(const Tokenizer& tokenizer) const;
  // Sets a request's prompt and pictures, and its checkpoints if another turn may follow.
  void fill(const Tokenizer& tokenizer, bool may_continue, Request& request) const;

 private:
  // Where a tile's rows go.
  struct Place {
    size_t offset;
    size_t picture;
  };

  std::shared_ptr<const Tower> find_tower(const Json& messages, TowerLoader* towers);
  void place_pictures(const PromptText& rendered, std::string_view stand_in, const std::vector<PromptPicture>& given);
  // The tokens of the text alone, and how many of them come before each place.
  std::pair<std::vector<TokenId>, std::vector<int>> encode(const Tokenizer& tokenizer) const;

  PromptText text_;
  std::vector<PromptPicture> pictures_;
  std::vector<Place> places_;
  std::string warning_;
};

}  // namespace coppice
