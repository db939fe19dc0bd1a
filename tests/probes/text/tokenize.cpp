// probe_tokenize TOKENIZER.json < TEXTS.json
// Prints, for each text in a JSON list, its ids with and without special tokens and the reply that those ids spell.

#include <iostream>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "text/reply_text.h"
#include "text/tokenizer.h"

int main(int argc, char** argv) try {
  using coppice::Tokenizer;
  if (argc != 2) throw std::invalid_argument("usage: probe_tokenize TOKENIZER.json < TEXTS.json");
  const std::string tables = Tokenizer::from_json(coppice::read_file(argv[1], 1U << 28), argv[1]).serialize();
  const Tokenizer tokenizer = Tokenizer::deserialize(tables, argv[1]);

  nlohmann::json results = nlohmann::json::array();
  for (const nlohmann::json& text : nlohmann::json::parse(std::cin)) {
    const std::vector<coppice::TokenId> ids = tokenizer.encode(text.get<std::string>(), false);
    coppice::ReplyText reply(tokenizer, {});
    std::string decoded;
    for (const coppice::TokenId id : ids) decoded += reply.push(id).answer;
    decoded += reply.finish().answer;
    results.push_back({{"ids", ids}, {"special", tokenizer.encode(text.get<std::string>(), true)}, {"text", decoded}});
  }
  std::cout << results;
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
