// chat [MODEL] streams an answer. CMakeLists.txt builds it.

#include <coppice/coppice.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  coppice::ChatSession session(argc > 1 ? argv[1] : "smollm2:1.7b");
  coppice::Callbacks callbacks;
  callbacks.on_text = [](std::string_view piece) { std::cout << piece << std::flush; };
  const coppice::Reply reply =
      session.reply("What is the capital of France?", {{"temperature", 0}, {"max_tokens", 48}}, callbacks);
  std::cout << '\n' << reply.figures().tokens_per_second << " tokens a second\n";
} catch (const coppice::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
