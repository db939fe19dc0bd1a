#include <algorithm>
#include <nlohmann/json.hpp>

#include "api/evaluation.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/models.h"
#include "cli/terminal.h"
#include "cli/text_input.h"

namespace coppice::cli {
namespace {

constexpr int kDefaultEvalWindow = 1024;

std::string read_eval_text(const std::string& path) {
  std::string text = read_text_file(path);
  if (is_blank(text)) fail(ErrorKind::kInvalidArgument, "{} is empty", path);
  return text;
}

}  // namespace

void eval_command(const Options& options) {
  const std::string text = read_eval_text(options.text_file);
  const InstalledModel model = resolve_model(options.model);
  const std::optional<InstalledModel> against =
      options.against ? std::optional(resolve_model(*options.against)) : std::nullopt;

  EngineOptions settings = options.engine;
  if (settings.context == 0) {
    settings.context =
        std::min({kDefaultEvalWindow, model.info.spec.context, against.value_or(model).info.spec.context});
  }
  const auto loaded = load_model(model, load_options(settings, "off"));
  settings.kv_type = KvType::kF16;
  settings.skip_below = 0;
  const auto other = against ? load_model(*against, load_options(settings, "off")) : nullptr;
  const Evaluation result = evaluate(*loaded->engine(), other ? other->engine() : nullptr, text, options.max_tokens);

  if (options.json) {
    Json json = model_json(model);
    json["tokens"] = result.predictions;
    json["window"] = loaded->engine()->context();
    json["perplexity"] = result.perplexity;
    if (against) {
      json["against"] = model_json(*against);
      json["against"]["perplexity"] = result.reference_perplexity;
      json["kl"] = result.kl;
      json["top1_agreement"] = result.top1_agreement;
    }
    return print_json(json);
  }
  print(
      fmt::format("{}: perplexity {:.4f} over {} tokens\n", model_label(model), result.perplexity, result.predictions));
  if (against) {
    print(fmt::format("{}: perplexity {:.4f}\nKL {:.6f} nats, top-1 agreement {:.2f}%\n", model_label(*against),
                      result.reference_perplexity, result.kl, 100 * result.top1_agreement));
  }
}

}  // namespace coppice::cli
