#include "api/cloud_model.h"

#include "base/environment.h"
#include "base/error.h"
#include "base/random_id.h"
#include "base/system.h"
#include "store/hub/http.h"
#include "text/json_field.h"

namespace coppice {
namespace {

constexpr std::string_view kOpenAiUrl = "https://api.openai.com/v1";
constexpr long kCloudStallSeconds = 600;  // A model may think in silence.
constexpr size_t kLargestCloudEvent = 16 << 20;

[[noreturn]] void report_cloud_error(const std::string& url, int status, const std::string& body) {
  const Json json = Json::parse(body, nullptr, false);
  const Json error = json.contains("error") ? json["error"] : Json();
  const Json message = error.contains("message") ? error["message"] : error;
  const bool too_long = error.contains("code") && error["code"] == "context_length_exceeded";
  const ErrorKind kind = too_long        ? ErrorKind::kContextLength
                         : status == 400 ? ErrorKind::kInvalidArgument
                         : status == 404 ? ErrorKind::kNotFound
                         : status == 429 ? ErrorKind::kBusy
                                         : ErrorKind::kNetwork;
  fail(kind, "{} answered {}: {:.600}{}", url, status, message.is_string() ? message.get<std::string>() : body,
       status == 401 ? " (check OPENAI_API_KEY)" : "");
}

// Builds a turn from the chunks of a stream.
class ChunkReader {
 public:
  explicit ChunkReader(const ReplyControls& controls) : controls_(controls) {}

  void read(const JsonField& chunk) {
    if (const JsonField usage = chunk["usage"]; usage.given()) {
      turn.prompt_tokens = count(usage["prompt_tokens"]);
      turn.reply_tokens = count(usage["completion_tokens"]);
      const JsonField details = usage["prompt_tokens_details"];
      turn.reply.cached_tokens = details.given() ? count(details["cached_tokens"]) : 0;
    }
    if (chunk["choices"].json().empty()) return;
    const JsonField choice = chunk["choices"].list().front();
    if (choice["delta"].given()) read_delta(choice["delta"]);
    if (!choice["finish_reason"].given()) return;
    turn.reply.finish_reason = choice["finish_reason"].json() == "length" ? FinishReason::kLength : FinishReason::kStop;
    finished = true;
  }

  ChatTurn turn;
  bool finished = false;

 private:
  static int count(const JsonField& field) { return field.given() ? static_cast<int>(field.integer(0, INT32_MAX)) : 0; }
  static std::string text(const JsonField& field) { return field.given() ? field.string() : ""; }

  void read_delta(const JsonField& delta) {
    const std::string thought = text(delta[delta["reasoning_content"].given() ? "reasoning_content" : "reasoning"]);
    const std::string answer = text(delta["content"]) + text(delta["refusal"]);
    turn.reply.thought += thought;
    turn.reply.text += answer;
    if (!thought.empty() && controls_.on_thought) controls_.on_thought(thought);
    if (!answer.empty() && controls_.on_text) controls_.on_text(answer);
    if (!delta["tool_calls"].given()) return;
    for (const JsonField& call : delta["tool_calls"].list()) {
      const auto index = static_cast<size_t>(call["index"].given() ? call["index"].integer(0, std::ssize(turn.calls))
                                                                   : std::ssize(turn.calls));
      if (index == turn.calls.size()) {
        const std::string id = call["id"].given() ? call["id"].string() : "call_" + random_id(24);
        const ToolCall& opened = turn.calls.emplace_back(ToolCall{id, call["function"]["name"].string(), ""});
        if (controls_.on_call) controls_.on_call({static_cast<int>(index), opened.id, opened.name, ""});
      }
      const std::string more = call["function"].given() ? text(call["function"]["arguments"]) : "";
      turn.calls[index].arguments += more;
      if (!more.empty() && controls_.on_call) controls_.on_call({static_cast<int>(index), "", "", more});
    }
  }

  const ReplyControls& controls_;
};

// Takes the whole lines out of `received`. Each event's data is on one line.
void read_cloud_events(std::string& received, const std::string& url, ChunkReader& reader) {
  for (size_t end = 0; (end = received.find('\n')) != std::string::npos; received.erase(0, end + 1)) {
    if (!received.starts_with("data:")) continue;
    const std::string data = received.substr(5, end - 5);
    if (data.find('{') == std::string::npos) continue;
    const Json chunk = parse_json(data, url);
    if (chunk.contains("error")) report_cloud_error(url, 200, data);
    reader.read(JsonField(chunk, url + "'s reply"));
  }
  if (received.size() > kLargestCloudEvent) fail(ErrorKind::kNetwork, "{} sent an event of over 16 MiB", url);
}

}  // namespace

CloudModel::CloudModel(std::string_view model)
    : name_(model.substr(kPrefix.size())),
      url_(environment_variable("OPENAI_BASE_URL", kOpenAiUrl)),
      key_(environment_variable("OPENAI_API_KEY", "")) {
  if (name_.empty()) fail(ErrorKind::kInvalidArgument, "name the cloud model, as in {}NAME", kPrefix);
  url_.erase(url_.find_last_not_of('/') + 1);
  key_.erase(key_.find_last_not_of(" \t\r\n") + 1);
  if (key_.empty() && url_ == kOpenAiUrl) fail(ErrorKind::kInvalidArgument, "{} needs OPENAI_API_KEY to be set", model);
  if (key_.find_first_of("\r\n") != std::string::npos)
    fail(ErrorKind::kInvalidArgument, "OPENAI_API_KEY has a line break");
}

int CloudModel::count_tokens(const ChatRequest& /*request*/) {
  fail(ErrorKind::kUnsupported, "a cloud model's tokens cannot be counted beforehand");
}

ChatTurn CloudModel::answer(const ChatRequest& request, const ReplyControls& controls) {
  if (!request.prompt.is_null()) fail(ErrorKind::kUnsupported, "a cloud model takes messages, not a raw prompt");
  if (request.logprobs) fail(ErrorKind::kUnsupported, "logprobs: a cloud model's are not passed on");
  Json body = write_chat_request(request);
  body.update({{"model", name_}, {"stream", true}, {"stream_options", {{"include_usage", true}}}});
  HttpClient client;
  HttpTransfer transfer(client, {.url = url_ + "/chat/completions",
                                 .bearer_token = key_,
                                 .json_body = json_text(body),
                                 .stall_seconds = kCloudStallSeconds});
  ChunkReader reader(controls);
  Reply& reply = reader.turn.reply;
  const Stopwatch watch;
  Stopwatch since_news;
  for (bool accepted = false; !transfer.finished();) {
    if (controls.cancelled && controls.cancelled()) {
      reply.finish_reason = FinishReason::kCancelled;
      return std::move(reader.turn);
    }
    client.advance(std::chrono::milliseconds(50));
    if (transfer.status() == 200) {
      if (!std::exchange(accepted, true) && controls.on_accepted) controls.on_accepted(0);
      if (reply.text.empty() && reply.thought.empty() && reader.turn.calls.empty())
        reply.prefill_seconds = watch.seconds();
      read_cloud_events(transfer.body(), url_, reader);
    } else if (transfer.body().size() > kLargestCloudEvent) {
      break;
    }
    if (accepted && since_news.seconds() > 1 && controls.on_quiet) controls.on_quiet(), since_news = {};
  }
  if (!transfer.failure().empty()) fail(ErrorKind::kNetwork, "{}: {}", url_, transfer.failure());
  if (transfer.status() != 200) report_cloud_error(url_, transfer.status(), transfer.body());
  if (!reader.finished) fail(ErrorKind::kNetwork, "{} ended its stream before the reply was complete", url_);
  reply.decode_seconds = watch.seconds() - reply.prefill_seconds;
  return std::move(reader.turn);
}

}  // namespace coppice
