// probe_logits MODEL DEVICE TOKEN... writes the f32 logits that follow each token to standard output.
#include <cstdio>
#include <string>

#include "engine/engine.h"

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  std::vector<coppice::TokenId> tokens;
  for (int i = 3; i < argc; ++i) tokens.push_back(std::stoi(argv[i]));
  coppice::EngineOptions options;
  options.device = argv[2];
  coppice::Engine(argv[1], options).score(tokens, [](int /*index*/, std::span<const float> logits) {
    std::fwrite(logits.data(), sizeof(float), logits.size(), stdout);
  });
}
