#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace coppice::grammar {

// A set of byte strings, as an expression in an Automaton. Expressions that are built alike have one number.
using Expr = uint32_t;

constexpr Expr kNothing = 0;    // No string at all.
constexpr Expr kEmptyText = 1;  // Only the empty string.
constexpr Expr kAnyByte = 2;
constexpr Expr kAnyText = 3;
constexpr uint32_t kUnbounded = UINT32_MAX;

// Matches text by Brzozowski's derivatives. A state is the expression for what may still follow, and a byte turns it
// into another. Each such step is worked out once, so a deterministic automaton grows along the paths that are tried.
// Rules expand only when text reaches them. They give recursion, and state that no context-free grammar of a useful
// size could hold, such as which members of an object have been written.
class Automaton {
 public:
  // A rule may build expressions, but must not keep any: see `collect`.
  using Rule = std::function<Expr(std::span<const uint32_t> arguments)>;
  // Thrown when the work that was allowed is used up. What has been worked out stays, so a second try gets further.
  struct OutOfWork {};

  Automaton();

  Expr range(uint8_t first, uint8_t last);
  Expr one_of(std::string_view bytes);
  Expr none_of(std::string_view bytes);
  Expr text(std::string_view bytes, Expr rest = kEmptyText);
  Expr then(Expr first, Expr second);
  Expr sequence(std::initializer_list<Expr> parts);
  Expr either(const std::vector<Expr>& options);
  Expr both(const std::vector<Expr>& conditions);
  Expr except(Expr excluded);
  Expr repeat(Expr part, uint32_t min = 0, uint32_t max = kUnbounded);
  Expr maybe(Expr part) { return either({kEmptyText, part}); }
  Expr not_empty(Expr part);
  Expr without(Expr part) { return except(sequence({kAnyText, part, kAnyText})); }

  uint32_t add_rule(Rule rule);
  // `can_be_empty` must be true of the expansion, which may not begin with this same call.
  Expr call(uint32_t rule, const std::vector<uint32_t>& arguments, bool can_be_empty = false);

  bool can_end(Expr state) const { return nodes_[state].can_end; }
  // kNothing unless some string of `state` starts with this byte.
  Expr next(Expr state, uint8_t byte) {
    const Node& node = nodes_[state];
    const Expr known = node.steps == kUnknown ? kUnknown : steps_[node.steps + partitions_[node.partition].of[byte]];
    return known != kUnknown && nodes_[known].life != Life::kUnknown
               ? (nodes_[known].life == Life::kLive ? known : kNothing)
               : work_out_next(state, byte);
  }
  Expr next(Expr state, std::string_view bytes);
  // The bytes at which `next` may differ from the byte before. It includes 0.
  std::span<const uint8_t> cuts(Expr state);
  // Some expressions such that any start of a string of one of them is a start of a string of `state`.
  std::vector<Expr> leads(Expr state) const;

  // Work is counted in steps of about the time to make one expression. In a hurry, `refuse_hurry` throws OutOfWork.
  void allow(int64_t work, size_t bytes, bool in_a_hurry);
  int64_t work_left() const { return work_left_; }
  void spend(int64_t work);
  void refuse_hurry() const;
  // Whether so much has been made since the last `collect` that it is time for another.
  bool is_cluttered() const { return bytes() > kept_bytes_ + (most_bytes_ - kept_bytes_) / 2; }
  // Forgets every expression but these, which are renumbered.
  void collect(std::span<Expr> kept);

 private:
  enum class Kind : uint8_t { kConstant, kRange, kCall, kThen, kEither, kBoth, kExcept, kRepeat, kNotEmpty };
  enum class Life : uint8_t { kUnknown, kLive, kDead };  // Whether it has any string.
  static constexpr uint32_t kUnknown = UINT32_MAX;

  struct Node {
    Kind kind;
    bool can_end;
    Life life;
    uint32_t first_word;  // Its operands, and then any numbers.
    uint32_t word_count;
    uint32_t hash;
    uint32_t distance;  // A guess at the length of its shortest string.
    uint32_t partition = kUnknown;
    uint32_t steps = kUnknown;  // Where its derivatives start, one for each class of its partition.
    Expr expansion = kUnknown;
  };
  // Runs of bytes that an expression treats alike.
  struct Partition {
    std::bitset<256> starts;
    std::array<uint8_t, 256> of;
    std::vector<uint8_t> cuts;
  };

  size_t bytes() const;
  Expr intern(Kind kind, std::span<const uint32_t> words, bool can_end);
  void describe(Node& node) const;
  void grow_table();
  std::span<const uint32_t> operands(const Node& node) const;
  std::vector<Expr> operands_of(Expr expr) const;
  uint32_t word(Expr expr, size_t index) const { return words_[nodes_[expr].first_word + index]; }
  bool is(Expr expr, Kind kind) const { return nodes_[expr].kind == kind; }
  Expr head(Expr expr) const { return is(expr, Kind::kThen) ? word(expr, 0) : expr; }
  Expr tail(Expr expr) const { return is(expr, Kind::kThen) ? word(expr, 1) : kEmptyText; }
  Expr link(Expr first, Expr second);
  std::vector<Expr> flattened(const std::vector<Expr>& parts, Kind kind, Expr neutral);
  Expr plain_either(const std::vector<Expr>& options);

  Expr expand(Expr call);
  uint32_t partition_of(Expr expr, int depth);
  Expr derive(Expr expr, uint8_t byte, int depth);
  Expr derive_afresh(Expr expr, uint8_t byte, int depth);
  Expr work_out_next(Expr state, uint8_t byte);
  bool is_live(Expr expr, int depth);
  void search_for_an_end(Expr start);

  std::deque<Rule> rules_;
  std::vector<Node> nodes_;
  std::vector<uint32_t> words_;
  std::vector<Expr> table_;  // The nodes by their hashes, with open addressing.
  std::vector<Expr> steps_;
  std::vector<Partition> partitions_;
  std::unordered_map<std::bitset<256>, uint32_t> partition_ids_;
  int64_t work_left_ = INT64_MAX;
  size_t most_bytes_ = SIZE_MAX;
  size_t kept_bytes_ = 0;
  bool in_a_hurry_ = false;
};

}  // namespace coppice::grammar
