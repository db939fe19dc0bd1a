#pragma once

#include <string>

#include "text/grammar/char_set.h"

namespace coppice::grammar {

// A context-free grammar. Nodes refer to one another by their indices.
struct Gbnf {
  enum class Kind { kText, kChars, kSequence, kChoice, kRepeat, kNotEmpty, kRule };
  struct Node {
    Kind kind = Kind::kSequence;
    std::vector<uint32_t> parts{};  // A rule has one, its body.
    std::string text{};             // Or a rule's name.
    CharSet chars{};
    uint32_t min = 0;
    uint32_t max = 0;
    bool can_be_empty = false;
  };

  uint32_t add(Node node) {
    nodes.push_back(std::move(node));
    return static_cast<uint32_t>(nodes.size() - 1);
  }

  std::vector<Node> nodes;
  uint32_t root = 0;
};

// Reads GBNF, the notation of llama.cpp. Throws kInvalidArgument with the line of a mistake.
Gbnf parse_gbnf(std::string_view source);

// Sets `can_be_empty`, and rewrites the rules that can begin with themselves. Throws kInvalidArgument past its limits.
void remove_left_recursion(Gbnf& grammar);

}  // namespace coppice::grammar
