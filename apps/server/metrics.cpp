#include "server/metrics.h"

#include <fmt/core.h>

#include "server/wire.h"

namespace coppice::server {
namespace {

std::string model_labels(const std::string& model) { return "{model=" + json_text(model) + "}"; }

}  // namespace

void Metrics::count_response(std::string_view route, int status) {
  const std::lock_guard lock(mutex_);
  counters_["requests"][fmt::format(R"({{route="{}",status="{}"}})", route, status)] += 1;
}

void Metrics::count_turn(const std::string& model, const ChatTurn& turn) {
  const std::lock_guard lock(mutex_);
  const auto add = [&, labels = model_labels(model)](const char* name, double value) {
    counters_[name][labels] += value;
  };
  const Reply& reply = turn.reply;
  const ExpertStats experts = reply.prefill_experts + reply.decode_experts;
  add("prompt_tokens", turn.prompt_tokens);
  add("cached_tokens", reply.cached_tokens);
  add("generated_tokens", turn.reply_tokens);
  add("drafted_tokens", reply.drafted_tokens);
  add("accepted_tokens", reply.accepted_tokens);
  add("target_passes", reply.target_passes);
  add("prompt_seconds", reply.prefill_seconds);
  add("decode_seconds", reply.decode_seconds);
  add("cancelled_replies", reply.finish_reason == FinishReason::kCancelled ? 1 : 0);
  add("disk_wait_seconds", experts.wait_seconds);
}

std::string Metrics::text(const std::vector<ServedModel>& loaded, const MemoryQueue& memory) const {
  Series gauges;
  gauges["loaded_models"][""] = static_cast<double>(loaded.size());
  gauges["request_memory_bytes"][""] = static_cast<double>(memory.held());
  gauges["request_memory_peak_bytes"][""] = static_cast<double>(memory.most_held());
  gauges["request_memory_budget_bytes"][""] = static_cast<double>(memory.capacity());
  gauges["requests_waiting_for_memory"][""] = memory.waiting();
  for (const auto& [name, model, defaults] : loaded) {
    const Engine* engine = model->engine();
    if (engine == nullptr) continue;
    const EngineLoad load = engine->load();
    const std::string labels = model_labels(name);
    gauges["requests_running"][labels] = load.running;
    gauges["requests_waiting"][labels] = load.waiting;
    gauges["cached_texts"][labels] = load.cached_texts;
    gauges["state_bytes"][labels] = static_cast<double>(load.state_bytes);
    gauges["memory_bytes"][labels] = static_cast<double>(engine->memory_bytes());
    gauges["memory_budget_bytes"][labels] = static_cast<double>(engine->memory_plan().budget);
    if (engine->memory_plan().streams) gauges["expert_hit_ratio"][labels] = load.hit_rate;
  }
  std::string text;
  const auto write = [&](const Series& series, const char* suffix, const char* type) {
    for (const auto& [name, values] : series) {
      text += fmt::format("# TYPE coppice_{}{} {}\n", name, suffix, type);
      for (const auto& [labels, value] : values)
        text += fmt::format("coppice_{}{}{} {}\n", name, suffix, labels, value);
    }
  };
  write(gauges, "", "gauge");
  const std::lock_guard lock(mutex_);
  write(counters_, "_total", "counter");
  return text;
}

}  // namespace coppice::server
