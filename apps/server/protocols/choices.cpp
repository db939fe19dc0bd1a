#include "server/protocols/choices.h"

#include "base/random_id.h"
#include "server/build_name.h"

namespace coppice::server {

Choices::Choices(const JsonField& body, const char* id_prefix, const char* object, const char* chunk_object)
    : Protocol(body), id_(id_prefix + random_id(24)), object_(object), chunk_object_(chunk_object) {
  const JsonField options = body["stream_options"];
  wants_usage_ = options.given() && options["include_usage"].boolean_or(false);
}

Json Choices::finish() {
  const Json totals = {{"usage",
                        {{"prompt_tokens", prompt_tokens_},
                         {"completion_tokens", reply_tokens_},
                         {"total_tokens", prompt_tokens_ + reply_tokens_},
                         {"prompt_tokens_details", {{"cached_tokens", cached_tokens_}}},
                         {"completion_tokens_details", {{"reasoning_tokens", thought_tokens_}}}}},
                       {"timings", timings_}};
  if (wants_usage_) emit("", envelope(chunk_object_, Json::array(), totals));
  emit_done();
  return envelope(object_, std::move(choices_), totals);
}

void Choices::report(const Failure& failure) {
  emit("", failure.for_openai());
  emit_done();
}

void Choices::emit_choice(Json choice, const Json& extras) {
  if (!streams) return;
  choice["index"] = choices_.size();
  choice.emplace("finish_reason", nullptr);
  Json chunk = envelope(chunk_object_, Json::array({std::move(choice)}), extras);
  if (wants_usage_) chunk["usage"] = nullptr;
  emit("", chunk);
}

void Choices::add_choice(const ChatTurn& turn, Json whole, Json last, Json extras) {
  if (choices_.size() % requests.front().choices == 0) {
    prompt_tokens_ += turn.prompt_tokens;
    cached_tokens_ += turn.reply.cached_tokens;
  }
  reply_tokens_ += turn.reply_tokens;
  thought_tokens_ += turn.reply.thought_tokens;
  extras["timings"] = timings_ = timings_of(turn);
  whole["finish_reason"] = last["finish_reason"] = finish_reason(turn);
  emit_choice(std::move(last), extras);
  whole["index"] = choices_.size();
  choices_.push_back(std::move(whole));
}

const char* Choices::finish_reason(const ChatTurn& turn) const {
  if (turn.reply.finish_reason == FinishReason::kContentFilter) return "content_filter";
  if (was_cut_off(turn)) return "length";
  return turn.calls.empty() ? "stop" : reason_for_calls_;
}

Json Choices::envelope(const char* object, Json choices, const Json& extras) const {
  Json json = {{"id", id_},
               {"object", object},
               {"created", created_},
               {"model", model},
               {"system_fingerprint", kBuildName},
               {"choices", nullptr}};
  json.update(extras);
  json["choices"] = std::move(choices);  // Last, since an object that grows copies every value.
  return json;
}

}  // namespace coppice::server
