#pragma once

#include <string_view>

// What becomes of llama-server's flags. Each list of names has spaces between them.
namespace coppice::cli::llama {

struct Renamed {
  std::string_view names;
  const char* ours;
  std::string_view automatic{};  // Values that ask for the default.
};

inline constexpr Renamed kRenamed[] = {
    {"-c --ctx-size", "--ctx", "0"},
    {"-n --predict --n-predict", "--max-tokens", "-1 -2"},
    {"-t --threads", "--threads", "-1"},
    {"-np --parallel", "--parallel", "-1"},
    {"-s --seed", "--seed", "-1"},
    {"-a", "--alias"},
    {"-to --timeout", "--idle-timeout"},
    {"--sleep-idle-seconds", "--keep-alive"},
    {"-r --reverse-prompt", "--stop"},
    {"-rea --reasoning", "--thinking", "auto"},
    {"--reasoning-effort", "--reasoning-effort", "default"},
    {"-md --model-draft --spec-draft-model -hfd -hfrd --hf-repo-draft --spec-draft-hf", "--draft"},
    {"-mm --mmproj -mmu --mmproj-url", "--tower"},
    {"--image-max-tokens", "--image-tokens", "-1"},
    {"--temp", "--temperature"},
    {"--repeat-penalty", "--repetition-penalty"},
    {"--typical", "--typical-p"},
    {"--top-nsigma", "--top-n-sigma"},
    {"--dynatemp-exp", "--dynatemp-exponent"},
    {"--mirostat-lr", "--mirostat-eta"},
    {"--mirostat-ent", "--mirostat-tau"},
};

struct Ignored {
  const char* reason;
  std::string_view switches;
  std::string_view with_value{};
  std::string_view with_mode{};  // These may be followed by on, off or auto.
};

inline constexpr Ignored kIgnored[] = {
    {"the model's own chat template is used, unless --chat-template-file gives another", "--jinja --no-jinja",
     "--chat-template"},
    {"attention is always fused", "", "", "-fa --flash-attn"},
    {"layers and experts are placed automatically, within --gpu-memory",
     "-cmoe --cpu-moe -kvo --kv-offload -nkvo --no-kv-offload --op-offload --no-op-offload --no-host",
     "-ngl --gpu-layers --n-gpu-layers -ncmoe --n-cpu-moe -ncffn --n-cpu-ffn -ot --override-tensor -fitt --fit-target "
     "-fitc --fit-ctx --moe-cache-mib --moe-cache-cpu-share",
     "-fit --fit"},
    {"one GPU is used, which --device picks", "", "-sm --split-mode -ts --tensor-split -mg --main-gpu"},
    {"batches are sized automatically", "-cb --cont-batching -nocb --no-cont-batching",
     "-b --batch-size -ub --ubatch-size"},
    {"--threads is the only setting for threads", "",
     "-tb --threads-batch --threads-http -C --cpu-mask -Cr --cpu-range -Cb --cpu-mask-batch -Crb --cpu-range-batch "
     "--cpu-strict --cpu-strict-batch --prio --prio-batch --poll --poll-batch --numa"},
    {"weights are always read into memory and checked, within --memory",
     "--mlock --mmap --no-mmap -dio --direct-io -ndio --no-direct-io --repack -nr --no-repack --check-tensors --warmup "
     "--no-warmup",
     "-lm --load-mode -lzm --lazy-mode"},
    {"the prefix cache is always on, within --memory",
     "--cache-prompt --no-cache-prompt -kvu --kv-unified -no-kvu --no-kv-unified --swa-full --cache-idle-slots "
     "--no-cache-idle-slots",
     "--cache-reuse -cram --cache-ram -ctxcp --ctx-checkpoints --swa-checkpoints -cms --checkpoint-min-step -dt "
     "--defrag-thold -sps --slot-prompt-similarity --slot-save-path --kv-unified-per-slot"},
    {"a reply ends when the window is full", "--context-shift --no-context-shift", "--keep"},
    {"the model's own settings for RoPE are used", "",
     "--rope-scaling --rope-scale --rope-freq-base --rope-freq-scale --yarn-orig-ctx --yarn-ext-factor "
     "--yarn-attn-factor --yarn-beta-slow --yarn-beta-fast"},
    {"drafting is tuned by measurement, and --draft picks the drafter", "--spec-default",
     "--spec-type --draft-n --draft-max --draft-min --draft-n-min --draft-p-min --draft-p-split --spec-draft-n-max "
     "--spec-draft-n-min --spec-draft-p-min --spec-draft-p-split -ngld --gpu-layers-draft --n-gpu-layers-draft "
     "--spec-draft-ngl -devd --device-draft --spec-draft-device -cd --ctx-size-draft -td --threads-draft -ctkd -ctvd "
     "--cache-type-k-draft --cache-type-v-draft --spec-ngram-mod-n-min --spec-ngram-mod-n-max "
     "--spec-ngram-mod-n-match"},
    {"tokens are sampled on the device wherever it can", "-bs --backend-sampling"},
    {"a thought always comes back in reasoning_content", "--reasoning-preserve --no-reasoning-preserve",
     "--reasoning-format --reasoning-budget-message"},
    {"a last assistant message is continued unless a request sets continue_final_message to false",
     "--prefill-assistant --no-prefill-assistant"},
    {"a vision tower is fetched when first needed, and runs where the model does",
     "--mmproj-auto --mmproj-offload --no-mmproj-offload", "--image-min-tokens"},
    {"a model embeds or reranks if it was made to, with the pooling that it states",
     "--embedding --embeddings --rerank --reranking"},
    {"the page, /metrics, /slots and a read-only /props are always served",
     "--metrics --slots --no-slots --props --ui --no-ui --webui --no-webui", "--path"},
    {"the log goes to stderr, a line for each request",
     "-v --verbose --log-verbose --log-disable --log-prefix --no-log-prefix --log-timestamps --no-log-timestamps "
     "--perf "
     "--no-perf",
     "--log-file -lv --verbosity --log-verbosity", "--log-colors"},
    {"without a MODEL, all installed models are served within --memory", "--models-autoload --no-models-autoload",
     "--models-dir --models-max --models-preset --tags"},
    {"set HF_HUB_OFFLINE or HF_TOKEN in the environment instead", "--offline", "-hft --hf-token"},
};

struct Refused {
  const char* reason;
  std::string_view names;
};

inline constexpr Refused kRefused[] = {
    {"merge the adapter into the model first", "--lora --lora-scaled --control-vector --control-vector-scaled"},
    {"put a reverse proxy in front of the server for that", "--ssl-key-file --ssl-cert-file --api-prefix"},
    {"send it with each request", "--grammar --grammar-file -j --json-schema -jf --json-schema-file -l --logit-bias"},
    {"the model's file decides that", "--override-kv --spm-infill"},
};

}  // namespace coppice::cli::llama
