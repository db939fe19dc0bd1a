#include "text/infill.h"

#include "base/error.h"
#include "text/raw_prompt.h"

namespace coppice {
namespace {

// Of the spellings that different makers use, the first that is one token. Encoding is far quicker than a search.
std::optional<TokenId> infill_marker(const Tokenizer& tokenizer, std::initializer_list<std::string_view> spellings) {
  for (const std::string_view spelling : spellings) {
    const std::vector<TokenId> tokens = tokenizer.encode(spelling, false);
    if (tokens.size() == 1) return tokens.front();
  }
  return std::nullopt;
}

}  // namespace

// The layout is that of Qwen2.5-Coder, which llama-server also uses.
void set_infill_prompt(ChatRequest& request, const Infill& infill, const Tokenizer& tokenizer) {
  const auto prefix = infill_marker(tokenizer, {"<|fim_prefix|>", "<fim_prefix>", "<｜fim▁begin｜>", "▁<PRE>"});
  const auto suffix = infill_marker(tokenizer, {"<|fim_suffix|>", "<fim_suffix>", "<｜fim▁hole｜>", "▁<SUF>"});
  const auto middle = infill_marker(tokenizer, {"<|fim_middle|>", "<fim_middle>", "<｜fim▁end｜>", "▁<MID>"});
  if (!prefix || !suffix || !middle)
    fail(ErrorKind::kUnsupported,
         "suffix needs a model that can fill in the middle, with tokens such as <|fim_prefix|>");
  const auto repository = infill_marker(tokenizer, {"<|repo_name|>", "<reponame>"});
  const auto next_file = infill_marker(tokenizer, {"<|file_sep|>", "<|file_separator|>"});
  const auto padding = infill_marker(tokenizer, {"<|fim_pad|>", "<fim_pad>"});
  const auto end = infill_marker(tokenizer, {"<|endoftext|>", "▁<EOT>"});
  for (const auto& token : {repository, next_file, padding, end}) {
    if (token) request.stop_ids.push_back(*token);
  }

  Json& prompt = request.prompt = Json::array({""});  // The empty text brings any start token.
  const auto add = [&](const std::optional<TokenId>& marker, const std::string& text) {
    if (marker) prompt.push_back(*marker);
    if (!text.empty()) prompt.push_back(literal_part(text));
  };
  if (infill.other_files) {
    if (repository) add(repository, "project\n");
    for (const auto& [name, text] : *infill.other_files)
      add(next_file, next_file ? std::string(name).append("\n").append(text) : text + "\n\n");
    if (next_file) add(next_file, "file\n");
  }
  add(prefix, infill.prefix);
  add(suffix, infill.suffix);
  add(middle, "");
}

}  // namespace coppice
