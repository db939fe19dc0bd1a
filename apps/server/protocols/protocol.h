#pragma once

#include <atomic>
#include <ctime>
#include <memory>

#include "api/chat_model.h"
#include "server/wire.h"
#include "text/infill.h"
#include "text/json_field.h"

namespace coppice::server {

using Log = std::function<void(std::string_view)>;

// One request in one protocol. It is told the reply as that comes, choice after choice, and builds both the events of
// a stream and the whole response.
class Protocol {
 public:
  virtual ~Protocol() = default;

  virtual void sampling(const Sampling& /*in_force*/) {}
  virtual void start(int /*prompt_tokens*/) {}  // Of each choice.
  virtual void prompt_token(const ReplyToken& /*token*/) {}
  virtual void token(const ReplyToken& /*token*/) {}
  virtual void thought(std::string_view /*text*/) {}
  virtual void text(std::string_view text) = 0;
  virtual void refusal(std::string_view reason) { text(reason); }
  virtual void call(const CallPiece& /*piece*/) {}
  virtual void end_choice(const ChatTurn& turn) = 0;
  virtual Json finish() = 0;
  virtual void keep_alive() { events += ": keep-alive\n\n"; }
  // Ends a stream that has begun.
  virtual void report(const Failure& failure) = 0;

  std::vector<ChatRequest> requests;  // Each gives its number of choices.
  std::optional<Infill> gap;          // If set, it becomes the one request's raw prompt once the model is known.
  bool streams = false;
  bool echoes = false;                       // Each choice holds its prompt.
  bool repeats_reply = false;                // The last events of its stream each hold the whole reply again.
  std::string repeated_settings;             // The JSON of those that each choice holds again.
  std::optional<double> keep_alive_seconds;  // How long the model is to stay loaded when idle.
  std::string events;                        // Not yet sent.
  std::atomic<bool> has_enough = false;      // Ends a choice as a token limit would. More tokens may still come.
  // Set before the reply starts.
  std::string model;
  const Tokenizer* tokenizer = nullptr;  // Null for a cloud model.
  int context = 0;                       // The window in tokens. 0 for a cloud model.

 protected:
  explicit Protocol(const JsonField& body) : streams(body["stream"].boolean_or(false)) {}

  void emit(std::string_view name, const Json& data) {
    if (streams) events += event_text(name, data);
  }
  // How OpenAI's streams end.
  void emit_done() { events += "data: [DONE]\n\n"; }

  int64_t created_ = std::time(nullptr);
};

// Each throws if the request is wrong.
using ProtocolReader = std::unique_ptr<Protocol> (*)(const Json& body, const Log& log);
std::unique_ptr<Protocol> read_chat_completion(const Json& body, const Log& log);
std::unique_ptr<Protocol> read_completion(const Json& body, const Log& log);
std::unique_ptr<Protocol> read_response(const Json& body, const Log& log);
std::unique_ptr<Protocol> read_message(const Json& body, const Log& log);

// The fields of Chat Completions that the other chat protocols take under the same names, if only as extras.
Json shared_chat_fields(const Json& body);

// Makes a last assistant message the start of the answer, unless it is empty or has calls.
void continue_by_default(ChatRequest& request);
// How long the reply took, under llama-server's names.
Json timings_of(const ChatTurn& turn);

bool is_json_object(std::string_view text);
bool is_whole(const ToolCall& call);
// Whether the reply ran out of tokens, or left a call unfinished for any reason.
bool was_cut_off(const ChatTurn& turn);

}  // namespace coppice::server
