#include "api/cloud_model.h"

#include <curl/curl.h>

#include <cmath>
#include <random>
#include <thread>

#include "api/cloud_stream.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/system.h"
#include "decode/sampling.h"
#include "store/hub/http.h"
#include "text/chat_messages.h"
#include "text/chat_pictures.h"

namespace coppice {
namespace {

constexpr std::string_view kOpenAiUrl = "https://api.openai.com/v1";
constexpr long kCloudStallSeconds = 600;  // A model may think in silence.
constexpr std::chrono::milliseconds kCloudPollTime(50);

// These are the figures of OpenAI's own clients.
constexpr int kCloudRetries = 2;
constexpr double kFirstCloudBackoffSeconds = 0.5;
constexpr double kLongestRetryAfterSeconds = 120;

// Messages reach a server's clients, who must not see a password.
std::string without_user_info(std::string url) {
  const size_t host = url.find("//") == std::string::npos ? 0 : url.find("//") + 2;
  const size_t at = url.rfind('@', url.find('/', host));
  return at == std::string::npos || at < host ? url : url.erase(host, at + 1 - host);
}

// In seconds, or 0 if the response names none.
double wait_asked_by(const HttpTransfer& transfer) {
  const auto number = [](const std::string& text) {
    const Json json = Json::parse(text, nullptr, false);
    return json.is_number() ? json.get<double>() : 0;
  };
  if (const double milliseconds = number(transfer.header("retry-after-ms")); milliseconds > 0)
    return milliseconds / 1000;
  const std::string after = transfer.header("retry-after");
  if (number(after) > 0) return number(after);
  const time_t date = curl_getdate(after.c_str(), nullptr);
  return date < 0 ? 0 : std::difftime(date, std::time(nullptr));
}

// How many seconds to wait before trying again, if that could help.
std::optional<double> wait_before_retry(const HttpTransfer& transfer, int retries) {
  const int status = transfer.status();
  const std::string advice = transfer.header("x-should-retry");
  const bool may_pass = status == 0
                            ? transfer.failure_may_pass()
                            : advice == "true" || status == 408 || status == 409 || status == 429 || status >= 500;
  const double asked = wait_asked_by(transfer);
  if (retries == kCloudRetries || !may_pass || advice == "false" || asked > kLongestRetryAfterSeconds) return {};
  if (asked > 0) return asked;
  std::random_device random;
  return std::ldexp(kFirstCloudBackoffSeconds, retries) * std::uniform_real_distribution(0.75, 1.0)(random);
}

bool is_cancelled(const ReplyControls& controls) { return controls.cancelled && controls.cancelled(); }

// Feeds the body of a 200 to the stream, and leaves that of any other status in the transfer. Returns the seconds to
// the reply's first piece.
double follow_transfer(HttpClient& client, HttpTransfer& transfer, CloudStream& stream, const ReplyControls& controls) {
  const Stopwatch watch;
  Stopwatch since_news;
  double silent_seconds = 0;
  for (bool accepted = false; !transfer.finished() && !stream.is_done() && !is_cancelled(controls);) {
    client.advance(kCloudPollTime);
    if (transfer.body().size() > CloudStream::kLargestEvent && transfer.status() != 200) break;
    if (transfer.status() != 200) continue;
    if (!std::exchange(accepted, true) && controls.on_accepted) controls.on_accepted(0);
    if (!stream.has_begun()) silent_seconds = watch.seconds();
    stream.push(std::exchange(transfer.body(), {}));
    if (since_news.seconds() > 1 && controls.on_quiet) controls.on_quiet(), since_news = {};
  }
  return silent_seconds;
}

}  // namespace

CloudModel::CloudModel(std::string_view model)
    : name_(model.substr(kPrefix.size())),
      url_(environment_variable("OPENAI_BASE_URL", kOpenAiUrl)),
      key_(environment_variable("OPENAI_API_KEY", "")) {
  if (name_.empty()) fail(ErrorKind::kInvalidArgument, "name the cloud model, as in {}NAME", kPrefix);
  url_.erase(url_.find_last_not_of('/') + 1);
  shown_url_ = without_user_info(url_);
  key_.erase(key_.find_last_not_of(" \t\r\n") + 1);
  if (key_.empty() && url_ == kOpenAiUrl) fail(ErrorKind::kInvalidArgument, "{} needs OPENAI_API_KEY to be set", model);
  if (key_.find_first_of("\r\n") != std::string::npos)
    fail(ErrorKind::kInvalidArgument, "OPENAI_API_KEY has a line break");
}

int CloudModel::count_tokens(const ChatRequest& /*request*/) {
  fail(ErrorKind::kUnsupported, "a cloud model's tokens cannot be counted beforehand");
}

std::string CloudModel::prompt_text(const ChatRequest& /*request*/) {
  fail(ErrorKind::kUnsupported, "a cloud model's template is not known here");
}

// Some services quote a key that they reject. One as short as a word is a placeholder.
std::string CloudModel::without_key(std::string text) const {
  constexpr size_t kShortestKey = 12;
  if (key_.size() < kShortestKey) return text;
  for (size_t at = 0; (at = text.find(key_, at)) != std::string::npos; at += key_.size()) {
    text.replace(at, key_.size(), key_.size(), '*');
  }
  return text;
}

ChatTurn CloudModel::answer(const ChatRequest& request, const ReplyControls& controls) {
  if (!request.prompt.is_null()) fail(ErrorKind::kUnsupported, "a cloud model takes messages, not a raw prompt");
  if (request.logprobs) fail(ErrorKind::kUnsupported, "logprobs: a cloud model's are not passed on");
  Json body = write_chat_request(request, thought_key_.load());
  // Clients often spell out the default of a sampler that they do not use, and that the service would refuse.
  const Sampling defaults;
  const auto drop_default = [&](const SamplingField& field, const auto& setting, auto usual) {
    if (setting == usual) body.erase(field.name);
  };
  visit_further_sampling_fields(drop_default, request.sampling, defaults);
  body.update({{"model", name_}, {"stream", true}, {"stream_options", {{"include_usage", true}}}});
  const HttpRequest post{.url = url_ + "/chat/completions",
                         .bearer_token = key_,
                         .json_body = json_text(std::exchange(body, {})),
                         .stall_seconds = kCloudStallSeconds};
  HttpClient client;
  CloudStream stream(shown_url_, controls);
  for (int retries = 0;; ++retries) {
    const Stopwatch watch;
    HttpTransfer transfer(client, post);
    const double silent_seconds = follow_transfer(client, transfer, stream, controls);
    if (is_cancelled(controls)) return stream.cancel();
    if (stream.is_done() || (transfer.status() == 200 && transfer.failure().empty())) {
      ChatTurn turn = stream.finish();
      if (stream.thought_key() != nullptr) thought_key_ = stream.thought_key();
      turn.reply.prefill_seconds = silent_seconds;
      turn.reply.decode_seconds = watch.seconds() - silent_seconds;
      return turn;
    }
    // A reply that has begun cannot be taken back.
    const std::optional<double> wait = transfer.status() == 200 ? std::nullopt : wait_before_retry(transfer, retries);
    if (!wait && !transfer.failure().empty()) fail(ErrorKind::kNetwork, "{}: {}", shown_url_, transfer.failure());
    // A model that takes text only must not end a conversation over a picture in its history.
    if (transfer.status() == 400 && has_pictures(request.messages) && !has_new_picture(request.messages)) {
      ChatRequest plain = request;
      for (Json& message : plain.messages) replace_pictures_by_notes(message);
      return answer(plain, controls);
    }
    if (!wait) report_cloud_error(shown_url_, transfer.status(), without_key(transfer.body()));
    for (const Stopwatch waited; waited.seconds() < *wait; std::this_thread::sleep_for(kCloudPollTime)) {
      if (is_cancelled(controls)) return stream.cancel();
    }
  }
}

}  // namespace coppice
