#pragma once

#include <utility>

#include "decode/drafters/draft_head.h"
#include "model/drafter_spec.h"

namespace coppice {

// One text's part in a draft model. It grows a tree of its own over several passes.
class DraftSession {
 public:
  virtual ~DraftSession() = default;

  // Where the target keeps its state of the text, for as long as the drafter lives.
  virtual void watch(Sequence& /*target*/) {}
  // The accepted text is now `text`, of which the first `kept` tokens are as before. Ends the current tree.
  virtual void follow(std::span<const TokenId> text, size_t kept) = 0;
  // Reads some of the text's first `end` tokens, and says whether there were any to read.
  virtual bool read(int /*end*/) { return false; }
  // The target has kept these rows of its pass, and the text has been followed past them.
  virtual void absorb(const PassResult& /*pass*/, int /*first_row*/, int /*rows*/) {}
  // For a small model: the tokens that its state is of, and how many of those that much of the text settles.
  virtual std::span<const TokenId> own_text() const { return {}; }
  virtual int own_length(int length) const { return length; }
  virtual Sequence save() const = 0;
  // The state of some start of the text, or none. The target has `length` tokens of it.
  virtual void restore(std::optional<Sequence> state, int length) = 0;

  virtual bool can_draft() const = 0;
  // Once DraftModel::run_blocks has made them: the logits for the children of any node that deep.
  virtual const Shortlist* marginal(int /*depth*/) const { return nullptr; }

  // How many more nodes the tree can take.
  virtual int room() const = 0;
  // Queues a node for the next pass, and returns its number. The first is the text's last token, with parent -1.
  virtual int add(TokenId token, int parent) {
    ++queued_;
    return tree_.add(token, parent);
  }

  // For the draft model: the pass that gives the logits of the queued nodes.
  PassItem take_item(Sequence& sequence) {
    return {.sequence = &sequence,
            .tree = &tree_,
            .first_node = std::exchange(passed_, tree_.size()),
            .logit_rows = std::exchange(queued_, 0)};
  }

 protected:
  void end_tree() {
    tree_.clear();
    passed_ = 0;
    queued_ = 0;
  }

  TokenTree tree_;
  int passed_ = 0;

 private:
  int queued_ = 0;
};

// A drafter with weights. Any number of texts share its passes. It keeps the target, and must outlive its drafters.
class DraftModel {
 public:
  static constexpr size_t kShortlist = 128;

  struct Traits {
    Features features{};            // What it needs of the target's passes.
    WeightTraffic traffic{};        // Of a pass over nodes.
    int depth = INT32_MAX;          // Those passes take only nodes less deep than this.
    int block = 0;                  // If it makes marginals: the rows that a text needs for them,
    WeightTraffic block_traffic{};  // and what their pass reads.
    bool can_rewind = true;         // Whether its state can follow the target's back to any length.
  };

  virtual ~DraftModel() = default;

  const Traits& traits() const { return traits_; }
  virtual DraftHead& head() = 0;
  virtual void want(TokenId token) { head().want(token); }      // One of the target's, which may well come again.
  virtual const Model* small_model() const { return nullptr; }  // If its states are simply those of a model.
  virtual uint64_t state_bytes(int tokens) const = 0;
  virtual std::unique_ptr<DraftSession> new_drafter() = 0;

  // These take its own drafters, each of which can draft.
  virtual void run_blocks(std::span<DraftSession* const> /*drafters*/) {}
  // Fills in the logits for the children of each queued node, in turn. Returns the rows that it took.
  virtual int run(std::span<DraftSession* const> drafters, std::span<Shortlist> out) = 0;

 protected:
  Traits traits_;
};

// In these, no token from `vocab` up is drafted, and DraftHead says what `core_tokens` is.

// A small model, which drafts its own tokens.
std::unique_ptr<DraftModel> make_small_draft_model(std::unique_ptr<Model> model, int vocab, int core_tokens = 0);
// These take a file with the spec's tensors.
std::unique_ptr<DraftModel> load_mtp_head(Model& target, const PackedFile& file, const DrafterSpec& spec, int vocab,
                                          int core_tokens = 0);
std::unique_ptr<DraftModel> load_dflash(Model& target, const PackedFile& file, const DrafterSpec& spec, int vocab,
                                        int core_tokens = 0);
std::unique_ptr<DraftModel> load_assistant(Model& target, const PackedFile& file, const DrafterSpec& spec, int vocab,
                                           int core_tokens = 0);
// What an assistant's head holds beside its weights, at most.
uint64_t assistant_head_bytes(const MatrixLayout& head, const DrafterSpec& spec, int core_tokens);

inline std::unique_ptr<DraftModel> load_trained_drafter(Model& target, const PackedFile& file, const DrafterSpec& spec,
                                                        int vocab, int core_tokens = 0) {
  const auto load = spec.is_dflash() ? load_dflash : spec.assistant ? load_assistant : load_mtp_head;
  return load(target, file, spec, vocab, core_tokens);
}

}  // namespace coppice
