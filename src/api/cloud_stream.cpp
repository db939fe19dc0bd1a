#include "api/cloud_stream.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/random_id.h"
#include "text/chat_content.h"

namespace coppice {
namespace {

int token_count(const JsonField& object, const char* key) {
  return object.given() && object[key].given() ? static_cast<int>(object[key].integer(0, 1 << 29)) : 0;
}

void pass_rest(const std::string& text, size_t& passed, const std::function<void(std::string_view)>& callback) {
  const std::string_view rest = std::string_view(text).substr(std::exchange(passed, text.size()));
  if (!rest.empty() && callback) callback(rest);
}

}  // namespace

void report_cloud_error(std::string_view service, int status, std::string_view body) {
  Json json;
  try {
    json = parse_json(body, service);
  } catch (const Error&) {
    // A proxy's page, say, which is quoted as it is.
  }
  const Json& outer = json.is_array() && !json.empty() ? json.front() : json;
  const Json& error = outer.contains("error") ? outer["error"] : outer;
  const Json& message = error.contains("message") ? error["message"] : error;
  const auto says = [&](std::string_view words) { return body.find(words) != std::string_view::npos; };
  const bool too_long = says("context_length_exceeded") || says("exceed_context_size") ||
                        says("maximum context length") || says("prompt is too long");
  const ErrorKind kind = too_long                                          ? ErrorKind::kContextLength
                         : status == 400 || status == 413 || status == 422 ? ErrorKind::kInvalidArgument
                         : status == 404                                   ? ErrorKind::kNotFound
                         : status == 429                                   ? ErrorKind::kBusy
                                                                           : ErrorKind::kNetwork;
  fail(kind, "{} answered {}: {:.600}{}", service, status,
       message.is_string() ? std::string_view(message.get_ref<const std::string&>()) : body,
       status == 401 ? " (check OPENAI_API_KEY)" : "");
}

void CloudStream::push(std::string_view bytes) {
  while (!bytes.empty()) {
    if (std::exchange(after_return_, false) && bytes.front() == '\n') bytes.remove_prefix(1);
    const size_t end = std::min(bytes.find_first_of("\r\n"), bytes.size());
    line_ += bytes.substr(0, end);
    if (line_.size() + data_.size() > kLargestEvent) {
      fail(ErrorKind::kNetwork, "{} sent an event of over {} MiB", service_, kLargestEvent >> 20);
    }
    if (end == bytes.size()) return;
    after_return_ = bytes[end] == '\r';
    bytes.remove_prefix(end + 1);
    read_line(std::exchange(line_, {}));
  }
}

void CloudStream::read_line(std::string_view line) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (is_first_line_ && line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  if (!line.empty() && std::exchange(is_first_line_, false)) is_one_object_ = line.starts_with('{');
  if (is_one_object_) {
    data_ += line;
  } else if (line.empty()) {
    read_event();
  } else if (line.starts_with("event:")) {
    is_error_event_ = line.ends_with("error");
  } else if (line.starts_with("error:")) {
    report_cloud_error(service_, 200, line.substr(line.find(':') + 1));
  } else if (line.starts_with("data:")) {
    line.remove_prefix(line.starts_with("data: ") ? 6 : 5);
    const bool is_first = data_.empty();
    data_ += line;
    // Some services put no empty line between events.
    if (is_first && (line == "[DONE]" || Json::accept(line))) read_event();
  }
}

void CloudStream::read_event() {
  if (data_.empty()) return;
  const std::string data = std::exchange(data_, {});
  if (std::exchange(is_error_event_, false)) report_cloud_error(service_, 200, data);
  is_done_ = is_done_ || data == "[DONE]";
  if (is_done_ || data.find('{') == std::string::npos) return;
  Json chunk;
  try {
    chunk = parse_json(data, service_);
  } catch (const Error& error) {
    throw Error(ErrorKind::kNetwork, error.what());
  }
  if (chunk.contains("error") && !chunk["error"].empty()) report_cloud_error(service_, 200, data);
  try {
    read_chunk(JsonField(chunk, service_ + "'s reply"));
  } catch (const Error& error) {
    throw Error(ErrorKind::kNetwork, error.what());  // The service's mistake, and not the caller's.
  }
  if (announced_calls_ == 0) pass_texts();
  // A name may come in a later piece than the id.
  if (!turn_.calls.empty() && !turn_.calls.front().name.empty()) pass_call(0);
}

void CloudStream::read_chunk(const JsonField& chunk) {
  read_usage(chunk["usage"]);
  if (chunk["x_groq"].given()) read_usage(chunk["x_groq"]["usage"]);
  if (chunk["choices"].json().empty()) return;
  const JsonField choice = chunk["choices"].list().front();
  read_usage(choice["usage"]);
  if (const JsonField delta = choice[is_one_object_ ? "message" : "delta"]; delta.given()) read_delta(delta);
  read_finish_reason(choice["finish_reason"].string_or_empty());
}

void CloudStream::read_usage(const JsonField& usage) {
  if (usage.json().empty()) return;
  turn_.prompt_tokens = token_count(usage, "prompt_tokens");
  turn_.reply_tokens = token_count(usage, "completion_tokens");
  turn_.reply.cached_tokens = std::max(token_count(usage["prompt_tokens_details"], "cached_tokens"),
                                       token_count(usage, "prompt_cache_hit_tokens"));
  turn_.reply.thought_tokens = token_count(usage["completion_tokens_details"], "reasoning_tokens");
}

void CloudStream::read_finish_reason(const std::string& reason) {
  if (reason.empty()) return;
  const auto says = [&](const char* word) { return reason.find(word) != std::string::npos; };
  if (says("error") || reason == "abort" || reason == "insufficient_system_resource") {
    fail(ErrorKind::kNetwork, "{} broke off its reply, with the reason '{:.80}'", service_, reason);
  }
  is_finished_ = true;
  if (says("length") || reason == "max_tokens") turn_.reply.finish_reason = FinishReason::kLength;
  if (says("content_filter")) turn_.reply.finish_reason = FinishReason::kContentFilter;
}

void CloudStream::read_delta(const JsonField& delta) {
  Reply& reply = turn_.reply;
  for (const char* key : {"reasoning_content", "reasoning"}) {
    if (!delta[key].json().is_string() || delta[key].string().empty()) continue;
    reply.thought += delta[key].string();
    thought_key_ = key;
    break;  // Some give both.
  }
  const JsonField content = delta["content"];
  if (content.json().is_array()) {
    for (const JsonField& part : content.list()) reply.thought += thought_text(part);
  }
  reply.text += content_text(content, Media::kNote, "");
  (controls_.on_refusal ? turn_.refusal : reply.text) += delta["refusal"].string_or_empty();
  for (const JsonField& piece : delta["tool_calls"].list_or_empty()) read_call(piece);
}

void CloudStream::read_call(const JsonField& piece) {
  const Json nothing = Json::object();
  const JsonField function = piece["function"].given() ? piece["function"] : JsonField(nothing, "");
  const std::string id = piece["id"].string_or_empty();
  const std::string name = function["name"].string_or_empty();
  ToolCall& call = turn_.calls[place_of_call(piece, id, name)];
  if (call.id.empty()) call.id = id;
  if (call.name.empty()) call.name = name;
  const JsonField arguments = function["arguments"];
  call.arguments += arguments.json().is_object() ? json_text(arguments.json()) : arguments.string_or_empty();
}

// Services variously leave out the index, start it at 1, or give every call the same; and leave out the id, repeat
// it, or give every piece a new one. So a piece starts a call if its index is new, or if it has a name and is not
// plainly more of the call before.
size_t CloudStream::place_of_call(const JsonField& piece, const std::string& id, const std::string& name) {
  const bool has_index = piece["index"].given();
  const size_t next = turn_.calls.size();
  size_t& place = places_.try_emplace(has_index ? piece["index"].integer(INT32_MIN, INT32_MAX) : 0, next).first->second;
  if (!has_index && next > 0) place = next - 1;
  if (place < next && !name.empty() && !turn_.calls[place].name.empty()) {
    const ToolCall& before = turn_.calls[place];
    if (name != before.name || (id.empty() ? !has_index : id != before.id)) place = next;
  }
  if (place == next) turn_.calls.emplace_back();
  return place;
}

void CloudStream::pass_texts() {
  pass_rest(turn_.reply.thought, passed_thought_, controls_.on_thought);
  pass_rest(turn_.reply.text, passed_text_, controls_.on_text);
  pass_rest(turn_.refusal, passed_refusal_, controls_.on_refusal);
}

void CloudStream::pass_call(size_t place) {
  ToolCall& call = turn_.calls[place];
  const auto index = static_cast<int>(place);
  if (place == announced_calls_) {
    if (call.id.empty()) call.id = "call_" + random_id(24);
    announced_calls_ += 1;
    passed_arguments_ = 0;
    if (controls_.on_call) controls_.on_call({index, call.id, call.name, ""});
  }
  pass_rest(call.arguments, passed_arguments_, [&](std::string_view more) {
    if (controls_.on_call) controls_.on_call({index, "", "", more});
  });
}

bool CloudStream::has_begun() const { return passed_thought_ + passed_text_ + passed_refusal_ + announced_calls_ > 0; }

ChatTurn CloudStream::finish() {
  read_line(std::exchange(line_, {}));
  read_event();
  if (!is_finished_ && !is_done_)
    fail(ErrorKind::kNetwork, "{} ended its stream before the reply was complete", service_);
  const bool was_cut = turn_.reply.finish_reason != FinishReason::kStop;
  for (size_t place = 0; place < turn_.calls.size(); ++place) {
    ToolCall& call = turn_.calls[place];
    if (call.name.empty()) fail(ErrorKind::kNetwork, "{} sent a tool call with no name", service_);
    if (call.arguments.empty() && !was_cut) call.arguments = "{}";
    call.complete = Json::accept(call.arguments);
    pass_call(place);
  }
  pass_texts();
  return std::move(turn_);
}

ChatTurn CloudStream::cancel() {
  turn_.reply.finish_reason = FinishReason::kCancelled;
  turn_.reply.thought.resize(passed_thought_);
  turn_.reply.text.resize(passed_text_);
  turn_.calls.resize(announced_calls_);
  for (ToolCall& call : turn_.calls) call.complete = false;
  return std::move(turn_);
}

}  // namespace coppice
