// probe_drafts TARGET DRAFTER PROMPT_LENGTH TOKEN... feeds a text to a model as decoding would, a few tokens a pass.
// Before each pass it prints the drafter's logits for the nodes of a small tree, a line each:
// marginal|model ROOT_INDEX PATH... : TOKEN LOGIT...
#include <fmt/format.h>

#include "backend/devices.h"
#include "decode/drafters/draft_model.h"
#include "model/model_info.h"

namespace coppice {
namespace {

void print_node(const char* kind, int root, const std::vector<TokenId>& path, const Shortlist& shortlist) {
  fmt::print("{} {} {} :", kind, root, fmt::join(path, " "));
  for (size_t i = 0; i < shortlist.tokens.size(); ++i) fmt::print(" {} {}", shortlist.tokens[i], shortlist.logits[i]);
  fmt::print("\n");
}

void print_drafts(DraftModel& model, DraftSession* drafter, int root, TokenId token) {
  model.run_blocks({&drafter, 1});
  for (int depth = 0; const Shortlist* marginal = drafter->marginal(depth); ++depth) {
    print_node("marginal", root, std::vector<TokenId>(depth), *marginal);
  }
  if (model.traits().depth < 3) return;
  std::array<Shortlist, 2> out;
  const int top = drafter->add(token, -1);
  model.run({&drafter, 1}, std::span(out).first(1));
  print_node("model", root, {}, out[0]);
  drafter->add(7, top);
  const int second = drafter->add(8, top);
  model.run({&drafter, 1}, out);
  print_node("model", root, {7}, out[0]);
  print_node("model", root, {8}, out[1]);
  drafter->add(9, second);
  model.run({&drafter, 1}, std::span(out).first(1));
  print_node("model", root, {8, 9}, out[0]);
}

void probe(const PackedFile& target_file, const PackedFile& draft_file, int prompt, std::span<const TokenId> text) {
  const auto backend = make_backend("cpu", 1);
  Model target(*backend, target_file, read_model_info(target_file).spec);
  const auto model =
      load_trained_drafter(target, draft_file, read_model_info(draft_file).drafter.value(), target.spec().vocab);
  const auto drafter = model->new_drafter();
  Sequence sequence = target.new_sequence();
  drafter->watch(sequence);
  for (int count = prompt, turn = 0; sequence.length() + count < std::ssize(text); count = 1 + 2 * (turn++ % 4)) {
    const int kept = sequence.length();
    const PassResult pass = target.forward({.sequence = &sequence, .prompt = text.subspan(kept, count)},
                                           {.features = model->traits().features});
    drafter->follow(text.first(sequence.length() + 1), kept);
    drafter->absorb(pass, 0, count);
    if (turn % 3 != 2) print_drafts(*model, drafter.get(), sequence.length(), text[sequence.length()]);
  }
}

}  // namespace
}  // namespace coppice

int main(int argc, char** argv) {
  if (argc < 5) return 2;
  std::vector<coppice::TokenId> tokens;
  for (int i = 4; i < argc; ++i) tokens.push_back(std::stoi(argv[i]));
  coppice::probe(coppice::PackedFile(argv[1]), coppice::PackedFile(argv[2]), std::stoi(argv[3]), tokens);
}
