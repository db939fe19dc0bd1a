#include "engine/engine.h"

#include <algorithm>

#include "base/error.h"
#include "decode/drafters/foreign_model.h"
#include "decode/drafters/suffix_lookup.h"
#include "decode/drafters/token_recycling.h"
#include "engine/embedder.h"
#include "engine/scheduler.h"
#include "plan/planner.h"

namespace coppice {
namespace {

Tokenizer read_tokenizer(const PackedFile& file) {
  return Tokenizer::deserialize(file.read(kTokenizerEntry), file.file().path().string());
}

Lexicon lexicon_of(const Tokenizer& tokenizer, int vocab) {
  std::vector<Lexicon::Entry> entries(std::min(vocab, tokenizer.size()));
  for (TokenId token = 0; Lexicon::Entry & entry : entries) {
    entry = {tokenizer.piece(token), tokenizer.is_special(token)};
    ++token;
  }
  return Lexicon(std::move(entries));
}

MemoryPlan plan_for(const PackedFile& model, const std::optional<PackedFile>& draft_file,
                    const EngineOptions& options) {
  const auto draft = draft_file ? std::optional(StoredModel::of(*draft_file)) : std::nullopt;
  return plan_memory(StoredModel::of(model), draft ? &*draft : nullptr, options, options.devices());
}

std::optional<PackedFile> open_draft_file(const EngineOptions& options) {
  return options.draft_model ? std::make_optional<PackedFile>(*options.draft_model) : std::nullopt;
}

// The page cache makes the next start quicker, but only if there is room for a second copy.
bool leaves_room_for_page_cache(const MemoryPlan& plan, const EngineOptions& options) {
  if (plan.streams) return false;
  const uint64_t files = plan.weights + plan.experts + plan.drafter;
  if (plan.host_part) return plan.host_part->total() + plan.host_part->weights + files <= plan.host_part->budget;
  return plan.device.unified ? plan.total() + files <= plan.budget : options.memory == 0;
}

}  // namespace

MemoryPlan plan_memory(const std::filesystem::path& model, const EngineOptions& options) {
  return plan_for(PackedFile(model), open_draft_file(options), options);
}

void check_writes_text(const ModelInfo& model) {
  if (!model.embedder || model.embedder->scoring == Scoring::kYesOrNo) return;
  fail(ErrorKind::kInvalidArgument, "{} is {}, which writes no text: use it through /v1/{} or an SDK's Embedder",
       model.source, model.embedder->reranks() ? "a reranker" : "an embedder",
       model.embedder->reranks() ? "rerank" : "embeddings");
}

struct Engine::Parts {
  Parts(PackedFile file, const EngineOptions& chosen) : options(chosen), info(read_model_info(file)) {
    info.spec.reach_window(options.context);
    if (!options.chat_template.empty()) info.chat_template = options.chat_template;
    std::optional<PackedFile> draft_file = open_draft_file(options);
    const auto draft_info = draft_file ? std::optional(read_model_info(*draft_file)) : std::nullopt;
    plan = plan_for(file, draft_file, options);
    backend = plan.device.make_backend(plan.device);
    if (!leaves_room_for_page_cache(plan, options)) {
      file.bypass_cache();
      if (draft_file) draft_file->bypass_cache();
    }
    tokenizer = read_tokenizer(file).with_start_token(required_start_token(info));
    vocab = options.whole_vocab ? info.spec.vocab : std::min(info.spec.vocab, tokenizer->size());
    if (options.whole_vocab && draft_info) vocab = std::min(vocab, draft_info->spec.vocab);
    ModelOptions model_options{.kv_type = options.kv_type};
    if (plan.expert_host) host_backend = plan.expert_host->make_backend(*plan.expert_host);
    if (plan.streams) {
      model_options.streaming = {.memory = plan.budget - plan.program,
                                 .skip_below = options.skip_below,
                                 .host = host_backend.get(),
                                 .host_bytes = plan.host_experts};
    }
    if (plan.host_part) {
      host_backend = plan.host_part->device.make_backend(plan.host_part->device);
      model_options.first_backend = host_backend.get();
      model_options.first_layers = plan.host_part->layers.end;
    }
    target.emplace(*backend, file, info.spec, model_options);
    if (draft_info && !draft_info->is_drafter) {
      draft = load_small_model(*draft_file, draft_info->spec);
    } else if (const auto& spec = (draft_info ? *draft_info : info).drafter; spec && (draft_info || options.mtp)) {
      draft = load_trained_drafter(*target, draft_file ? *draft_file : file, *spec, vocab, options.draft_vocab);
    }
    if (info.embedder) embedder.emplace(*target, file, *info.embedder, *tokenizer, plan.context);
    scheduler.emplace(
        *target, draft.get(), vocab, [this] { return drafters(); }, plan, options, stored_texts(file, draft_file));
  }

  std::unique_ptr<DraftModel> load_small_model(const PackedFile& file, const ModelSpec& spec) {
    auto model = std::make_unique<Model>(*backend, file, spec, ModelOptions{.pages = &target->pages()});
    const Tokenizer own = read_tokenizer(file);
    if (spec.vocab >= vocab && own.same_vocabulary(*tokenizer))
      return make_small_draft_model(std::move(model), vocab, options.draft_vocab);
    Lexicon lexicon = lexicon_of(own, spec.vocab);
    auto small = make_small_draft_model(std::move(model), lexicon.size(), options.draft_vocab);
    const auto encode = [own](std::string_view text) { return own.encode(text, false); };  // It keeps the pieces too.
    return make_foreign_draft_model(std::move(small),
                                    {lexicon_of(*tokenizer, vocab), std::move(lexicon), encode, info.stop_ids});
  }

  // What skipped experts leave in a state depends on what was in memory.
  std::optional<StoredTexts> stored_texts(const PackedFile& file, const std::optional<PackedFile>& draft_file) const {
    const uint64_t bytes = options.prefix_bytes.value_or(PrefixFolders::kUsualBytes);
    if (options.home.empty() || bytes == 0 || options.skip_below > 0) return std::nullopt;
    const PrefixFolders folders(options.home);
    if (options.prefix_bytes) folders.create(PrefixFolders::kShared);
    std::string place = fmt::format(" {} {} ", plan.layers.size(), plan.expert_host.has_value());
    for (const Backend* own : {backend.get(), host_backend.get()}) {
      if (own == nullptr) continue;
      const DeviceInfo& device = own->device();
      place += fmt::format("{} {} {} {}", device.kind, device.name, device.driver, device.identity);
    }
    StoredTexts stored{{*target, state_identity(file, info.spec, options.kv_type) + place, folders, bytes},
                       std::nullopt};
    if (const Model* small = draft ? draft->small_model() : nullptr) {
      stored.draft.emplace(*small, state_identity(draft_file.value(), small->spec(), KvType::kF16) + place, folders,
                           bytes);
    }
    return stored;
  }

  DraftSources drafters() {
    DraftSources chosen{{}, draft.get()};
    if (options.lookup) chosen.cheap.push_back(std::make_unique<SuffixLookup>());
    if (options.recycle) chosen.cheap.push_back(std::make_unique<TokenRecycling>(recycling));
    return chosen;
  }

  void check_fits(size_t tokens, size_t room_after) const {
    const int context = plan.context;
    if (tokens + room_after <= static_cast<size_t>(context)) return;
    fail(ErrorKind::kContextLength, "the prompt is too long: it has {} tokens, and the maximum context length is {}{}",
         tokens, context, tokens <= static_cast<size_t>(context) ? ", which leaves no room for what follows" : "");
  }

  EngineOptions options;
  ModelInfo info;
  MemoryPlan plan;
  std::optional<Tokenizer> tokenizer;
  int vocab = 0;  // Rows of logits beyond the tokenizer's last id are padding.
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Backend> host_backend;  // For a split model's first layers, or for experts in RAM.
  std::optional<Model> target;
  std::unique_ptr<DraftModel> draft;
  std::optional<Embedder> embedder;
  std::mutex next_in_line;  // Held while waiting for the embedder, so that the call which has it cannot keep it.
  TokenRecycling recycling;
  std::optional<Scheduler> scheduler;
};

Engine::Engine(const std::filesystem::path& model, const EngineOptions& options)
    : parts_(std::make_unique<Parts>(PackedFile(model), options)) {}

Engine::~Engine() = default;

const ModelInfo& Engine::info() const { return parts_->info; }
const Tokenizer& Engine::tokenizer() const { return *parts_->tokenizer; }
int Engine::vocab() const { return parts_->vocab; }
int Engine::context() const { return parts_->plan.context; }
const MemoryPlan& Engine::memory_plan() const { return parts_->plan; }
bool Engine::has_room_for_page_cache() const { return leaves_room_for_page_cache(parts_->plan, parts_->options); }
std::string Engine::device() const {
  if (!parts_->host_backend) return parts_->backend->description();
  if (!parts_->plan.host_part)
    return fmt::format("{} and {}", parts_->backend->description(), parts_->host_backend->description());
  const LayerRange layers = parts_->plan.layers;
  return fmt::format("{} for {} of {} layers, and {}", parts_->backend->description(), layers.size(), layers.end,
                     parts_->host_backend->description());
}
uint64_t Engine::weight_bytes() const { return parts_->target->weight_bytes(); }
uint64_t Engine::token_bytes() const {
  const WeightTraffic traffic = parts_->target->traffic();
  return traffic.shared + traffic.row_experts;
}
uint64_t Engine::memory_bytes() const {
  return parts_->backend->bytes_in_use() + (parts_->host_backend ? parts_->host_backend->bytes_in_use() : 0);
}
EngineLoad Engine::load() const { return parts_->scheduler->load(); }
bool Engine::is_lost() const { return parts_->backend->is_lost(); }
void Engine::reset() { parts_->scheduler->clear(); }

Reply Engine::generate(const Request& request) {
  check_writes_text(info());
  parts_->check_fits(request.prompt.size(), 1);
  Job job(request, info(), tokenizer(), vocab(), context() - static_cast<int>(request.prompt.size()));
  parts_->scheduler->submit(job);
  return job.await();
}

std::vector<std::vector<float>> Engine::embed(std::span<const EmbedderInput> inputs,
                                              const std::function<bool()>& cancelled) {
  if (!parts_->embedder) fail(ErrorKind::kInvalidArgument, "{} is neither an embedder nor a reranker", info().source);
  for (const EmbedderInput& input : inputs) {
    if (input.tokens.empty()) fail(ErrorKind::kInvalidArgument, "a text is empty");
    parts_->check_fits(input.tokens.size(), 0);
  }
  std::vector<std::vector<float>> results;
  while (results.size() < inputs.size()) {
    std::unique_lock waiting(parts_->next_in_line);
    const auto lock = parts_->scheduler->clear();
    waiting.unlock();
    parts_->embedder->run_some(inputs.subspan(results.size()), cancelled, results);
  }
  return results;
}

void Engine::score(std::span<const TokenId> tokens, const std::function<void(int, std::span<const float>)>& visit) {
  check_writes_text(info());
  parts_->check_fits(tokens.size(), 0);
  const auto lock = parts_->scheduler->clear();
  Sequence sequence = parts_->target->new_sequence();
  const size_t stride = info().spec.vocab;
  // Experts are skipped only in decoding, so to show what that loses the text goes through a token at a time.
  const bool decodes = parts_->options.skip_below > 0;
  const size_t rows = decodes ? 1 : PassCosts::kMaxRows;
  for (size_t first = 0; first < tokens.size(); first += rows) {
    const auto part = tokens.subspan(first, std::min(rows, tokens.size() - first));
    TokenTree root;
    root.add(part.front(), -1);
    const PassResult result = parts_->target->forward({.sequence = &sequence,
                                                       .tree = decodes ? &root : nullptr,
                                                       .prompt = decodes ? part.first(0) : part,
                                                       .logit_rows = static_cast<int>(part.size())});
    if (decodes) sequence.commit(std::array{0});
    for (size_t row = 0; row < part.size(); ++row) {
      visit(static_cast<int>(first + row), result.logits.subspan(row * stride, stride));
    }
  }
}

void Engine::lend(FunctionRef<void(Model& target, DraftSources drafters)> borrower) {
  check_writes_text(info());
  const auto lock = parts_->scheduler->clear();
  borrower(*parts_->target, parts_->drafters());
}

}  // namespace coppice
