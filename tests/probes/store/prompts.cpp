// probe_prompts MODEL < CASES.json prints the ids that an installed model gives to each case in a JSON list: a raw
// text, or a conversation as {"messages", "tools"}.

#include <iostream>
#include <nlohmann/json.hpp>

#include "model/model_info.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

int main(int argc, char** argv) try {
  using coppice::Json;
  if (argc != 2) throw std::invalid_argument("usage: probe_prompts MODEL < CASES.json");
  const coppice::PackedFile file(argv[1]);
  const coppice::ModelInfo info = coppice::read_model_info(file);
  const auto tokenizer = coppice::Tokenizer::deserialize(file.read(coppice::kTokenizerEntry), argv[1]);
  Json results = Json::array();
  for (const Json& each : Json::parse(std::cin)) {
    if (each.is_string()) {
      results.push_back(tokenizer.encode(each.get<std::string>(), true));
      continue;
    }
    const coppice::ChatTemplate chat(info.chat_template, info.special_tokens);
    results.push_back(tokenizer.encode(chat.render(each.at("messages"), each.value("tools", Json()), Json())));
  }
  std::cout << results;
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
