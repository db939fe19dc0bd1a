// probe_picture_logits MODEL DEVICE MESSAGES_FILE writes the f32 logits that follow each token of a conversation's
// prompt.
#include <cstdio>
#include <nlohmann/json.hpp>

#include "api/chat_prompt.h"
#include "engine/engine.h"
#include "engine/picture_reader.h"
#include "text/chat_messages.h"
#include "text/chat_template.h"

int main(int argc, char** argv) {
  using namespace coppice;
  if (argc != 4) return 2;
  const InstalledModel installed = Store().find(argv[1]);
  EngineOptions options;
  options.device = argv[2];
  Engine engine(installed.path, options);
  TowerLoader towers(installed, options, true);
  const ChatTemplate chat_template(installed.info.chat_template, installed.info.special_tokens);
  const ChatPrompt prompt(normalize_messages(parse_json(read_file(argv[3], SIZE_MAX), argv[3])), &towers,
                          [&](const Json& messages, std::string_view stand_in) {
                            return chat_template.render(messages, {}, {}, true, stand_in);
                          });
  Request request;
  prompt.fill(engine.tokenizer(), false, request);
  engine.lend([&](Model& model, const DraftSources& /*drafters*/) {
    PictureReader reader(request.pictures, model);
    while (!reader.prepare(0, nullptr, [](uint64_t /*bytes*/) {})) continue;
    Sequence sequence = model.new_sequence();
    const PassItem item{.sequence = &sequence,
                        .prompt = request.prompt,
                        .logit_rows = static_cast<int>(request.prompt.size()),
                        .pictures = reader.rows()};
    const std::span<const float> logits = model.forward(item).logits;
    std::fwrite(logits.data(), sizeof(float), logits.size(), stdout);
  });
}
