#pragma once

#include "server/protocols/protocol.h"

namespace coppice::server {

// What OpenAI's Chat Completions share with the plain Completions that they grew from.
class Choices : public Protocol {
 public:
  Json finish() final;
  void report(const Failure& failure) final;

 protected:
  Choices(const JsonField& body, const char* id_prefix, const char* object, const char* chunk_object);

  const ChatRequest& request() const { return requests[choices_.size() / requests.front().choices]; }
  void emit_choice(Json choice, const Json& extras = Json::object());
  // `last` is the choice's last chunk.
  void add_choice(const ChatTurn& turn, Json whole, Json last, Json extras = Json::object());

  const char* reason_for_calls_ = "tool_calls";

 private:
  const char* finish_reason(const ChatTurn& turn) const;
  Json envelope(const char* object, Json choices, const Json& extras) const;

  std::string id_;
  const char* object_;
  const char* chunk_object_;
  bool wants_usage_ = false;
  Json choices_ = Json::array();
  Json timings_;  // Of the last choice, under llama-server's names.
  int prompt_tokens_ = 0;
  int cached_tokens_ = 0;
  int reply_tokens_ = 0;
  int thought_tokens_ = 0;
};

}  // namespace coppice::server
