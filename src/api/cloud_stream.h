#pragma once

#include <map>

#include "api/chat_model.h"
#include "text/json_field.h"

namespace coppice {

// Throws the error that a service's response stands for. `service` names it in the message.
[[noreturn]] void report_cloud_error(std::string_view service, int status, std::string_view body);

// Builds a turn from the body of a Chat Completions response: a stream of events, or one object from a service that
// does not stream. How the bytes are cut into pieces changes nothing. A body that makes no sense is kNetwork.
class CloudStream {
 public:
  static constexpr size_t kLargestEvent = 16 << 20;

  // The controls must outlive it.
  CloudStream(std::string service, const ReplyControls& controls) : service_(std::move(service)), controls_(controls) {}

  void push(std::string_view bytes);
  // Throws unless the reply was complete.
  ChatTurn finish();
  // What has been passed on so far.
  ChatTurn cancel();

  bool has_begun() const;
  // Whether the service has said that nothing more will come.
  bool is_done() const { return is_done_; }
  // The field in which the service gave a thought, or null if it gave none.
  const char* thought_key() const { return thought_key_; }

 private:
  void read_line(std::string_view line);
  void read_event();
  void read_chunk(const JsonField& chunk);
  void read_usage(const JsonField& usage);
  void read_finish_reason(const std::string& reason);
  void read_delta(const JsonField& delta);
  void read_call(const JsonField& piece);
  size_t place_of_call(const JsonField& piece, const std::string& id, const std::string& name);
  void pass_texts();
  void pass_call(size_t place);

  std::string service_;
  const ReplyControls& controls_;
  ChatTurn turn_;
  bool is_finished_ = false;  // It has given a finish reason.
  bool is_done_ = false;
  const char* thought_key_ = nullptr;

  std::string line_;  // Not yet ended.
  bool after_return_ = false;
  bool is_first_line_ = true;
  bool is_one_object_ = false;
  std::string data_;  // Of the event so far.
  bool is_error_event_ = false;

  std::map<int64_t, size_t> places_;  // In the turn's calls, by the index that the service gave.
  // Services may interleave their calls, and our protocols cannot. So once the first call has been announced, all else
  // waits for the end.
  size_t announced_calls_ = 0;
  size_t passed_arguments_ = 0;  // Bytes, of the last call announced.
  size_t passed_thought_ = 0;
  size_t passed_text_ = 0;
  size_t passed_refusal_ = 0;
};

}  // namespace coppice
