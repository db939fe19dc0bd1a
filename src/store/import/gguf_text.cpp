#include "store/import/gguf_text.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "model/families/config.h"
#include "store/import/gguf_tokenizer.h"
#include "store/import/text_settings.h"

namespace coppice {
namespace {

// A GGUF file keeps only one of a model's stop ids. The others are known by name, as llama.cpp knows them.
constexpr std::array kUsualStopTokens = {"<|im_end|>",      "<|eot_id|>",    "<|eom_id|>", "<turn|>",
                                         "<|end_of_text|>", "<|endoftext|>", "<eos>",      "<|tool_response>"};

constexpr const char* kSuppressedTokensKey = "tokenizer.ggml.suppress_tokens";

SamplingOptions read_gguf_sampling(const GgufHeader& header) {
  const Json fields = header.settings("general.sampling.");
  const auto read = [&]<class Number>(std::optional<Number>& field, const char* key, double low, double high) {
    if (!fields.contains(key)) return;
    const Json& value = fields[key];
    if (!value.is_number() || value < low || value > high) {
      fail(ErrorKind::kCorrupt, "{}: general.sampling.{} must be a number from {} to {}", header.origin(), key, low,
           high);
    }
    field = static_cast<Number>(std::max(value.get<double>(), 0.0));  // A top_k of -1 or 0 means no limit.
  };
  SamplingOptions sampling;
  read(sampling.temperature, "temp", 0, 100);
  read(sampling.top_k, "top_k", -1, 1e9);
  read(sampling.top_p, "top_p", 0, 1);
  read(sampling.min_p, "min_p", 0, 1);
  read(sampling.repetition_penalty, "penalty_repeat", 0.01, 100);
  return sampling;
}

}  // namespace

void read_gguf_text_settings(const GgufHeader& header, PlannedModel& model) {
  ModelInfo& info = model.outline.info;
  const Tokenizer tokenizer = read_gguf_tokenizer(header);
  if (tokenizer.size() > info.spec.vocab) {
    fail(ErrorKind::kCorrupt, "{} has {} tokens, but embeddings for {}", header.origin(), tokenizer.size(),
         info.spec.vocab);
  }
  model.outline.tokenizer = tokenizer.serialize();
  info.sampling = read_gguf_sampling(header);

  const Json fields = header.settings("tokenizer.");
  info.chat_template = Config(fields, header.origin() + ": tokenizer").text("chat_template", "");
  // An id outside the vocabulary means "none".
  const auto id_of = [&](const Json& id) {
    return id.is_number_integer() && id >= 0 && id < tokenizer.size() ? id.get<TokenId>() : -1;
  };
  for (const auto& [key, name] : {std::pair("bos", "bos"), {"eos", "eos"}, {"unknown", "unk"}, {"padding", "pad"}}) {
    const TokenId id = id_of(fields.value(fmt::format("ggml.{}_token_id", key), Json()));
    if (id >= 0) info.special_tokens[fmt::format("{}_token", name)] = tokenizer.piece(id);
  }

  std::set<TokenId> stop_ids;
  for (const char* key : {"ggml.eos_token_id", "ggml.eos_token_ids", "ggml.eot_token_id", "ggml.eom_token_id"}) {
    for (const Json& id : fields.value(key, Json())) stop_ids.insert(id_of(id));  // A lone value is a range of one.
  }
  for (const char* token : kUsualStopTokens) stop_ids.insert(tokenizer.find(token).value_or(-1));
  stop_ids.erase(-1);
  info.stop_ids.assign(stop_ids.begin(), stop_ids.end());
  if (header.has(kSuppressedTokensKey)) {
    for (const double id : header.numbers(kSuppressedTokensKey)) {
      if (id >= 0 && id < tokenizer.size()) info.suppressed_ids.push_back(static_cast<TokenId>(id));
    }
  }
  complete_text_settings(model.plan.conventions, tokenizer, info);
}

}  // namespace coppice
