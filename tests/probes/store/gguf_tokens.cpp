// probe_gguf_tokens FILE.gguf < TEXTS prints a line of ids, special tokens included, for each text that ends in a NUL.
#include <iostream>

#include "../../format/gguf_file.h"
#include "base/file.h"
#include "store/import/gguf_tokenizer.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto tokenizer = read_gguf_tokenizer(coppice::parse_gguf(coppice::read_file(argv[1], 1U << 28)));
  for (std::string text; std::getline(std::cin, text, '\0');) {
    for (const coppice::TokenId id : tokenizer.encode(text, true)) std::cout << id << ' ';
    std::cout << '\n';
  }
}
