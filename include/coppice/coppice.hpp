// Coppice's C++ interface: C++17, and all inline over coppice.h. docs/sdks.md lists the options.

#pragma once

#include <functional>
#include <limits>
#include <locale>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "coppice.h"

namespace coppice {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(coppice_status status, const char* message) : std::runtime_error(message), status_(status) {}
  coppice_status status() const { return status_; }

 private:
  coppice_status status_;
};

// An option's value: a number, a bool, a string, a vector of strings, or Value::json(TEXT) for anything else.
class Value {
 public:
  // NOLINTBEGIN(google-explicit-constructor): options are written as {{"temperature", 0.5}}.
  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  Value(Number number) {
    if constexpr (std::is_same_v<Number, bool>) {
      json_ = number ? "true" : "false";
    } else {
      std::ostringstream digits;  // std::to_chars takes a fraction only from macOS 13.3.
      digits.imbue(std::locale::classic());
      digits.precision(std::numeric_limits<Number>::max_digits10);
      digits << +number;
      json_ = digits.str();
    }
  }
  Value(const char* text) : json_(text != nullptr ? Value(std::string_view(text)).json_ : "null") {}
  Value(const std::string& text) : Value(std::string_view(text)) {}
  Value(std::string_view text) : json_("\"") {
    for (const char c : text) {
      if (static_cast<unsigned char>(c) < ' ' || c == '"' || c == '\\') {
        json_ += {'\\', 'u', '0', '0', "012345"[c / 16], "0123456789abcdef"[c % 16]};
      } else {
        json_ += c;
      }
    }
    json_ += '"';
  }
  Value(const std::vector<std::string>& texts) : json_("[") {
    for (const std::string& text : texts) json_.append(json_.size() > 1 ? "," : "").append(Value(text).json_);
    json_ += ']';
  }
  // NOLINTEND(google-explicit-constructor)

  static Value json(std::string text) {
    Value value(false);
    value.json_ = std::move(text);
    return value;
  }
  const std::string& as_json() const { return json_; }

 private:
  std::string json_;
};

using Options = std::map<std::string, Value>;

struct Tool {
  std::string name;
  std::string description;
  std::string parameters;                                      // The JSON Schema of its arguments.
  std::function<std::string(std::string_view arguments)> run;  // Takes a JSON object.
};

struct Progress {
  std::string_view model;
  uint64_t done_bytes;
  uint64_t total_bytes;  // 0 until it is known.
};

// These and the tools run on the thread that waits for the reply. If one throws, the turn is cancelled and that goes on
// to the caller.
struct Callbacks {
  std::function<void(std::string_view)> on_text{};
  std::function<void(std::string_view)> on_thought{};
  std::function<void(const Progress&)> on_progress{};
  std::function<void(std::string_view)> on_log{};
};

struct Message {
  std::string role;  // "system", "user" or "assistant".
  std::string content;
};

struct Model {
  std::string name;
  std::string source;  // The hub repo, folder or file that it came from.
  std::string quant;   // Such as "q4".
  uint64_t bytes;
};

namespace detail {

inline void check(coppice_status status) {
  if (status != COPPICE_OK) throw Error(status, coppice_last_error());
}

inline coppice_text text_of(std::string_view text) { return {text.empty() ? "" : text.data(), text.size()}; }
inline std::string_view view_of(coppice_text text) { return {text.data, text.size}; }

inline std::string to_json(const Options& options) {
  std::string json;
  for (const auto& [name, value] : options) {
    json += json.empty() ? '{' : ',';
    json.append(Value(name).as_json()).append(":").append(value.as_json());
  }
  return json.empty() ? json : json + '}';
}

struct Close {
  void operator()(coppice_session* session) const {
    coppice_session_close(session);
    coppice_session_free(session);
  }
};
using Session = std::unique_ptr<coppice_session, Close>;

inline Session open(std::string_view model, const Options& options) {
  coppice_session* session = nullptr;
  check(coppice_session_open(text_of(model), text_of(to_json(options)), &session));
  return Session(session);
}

// Takes over the stream, and gives each of its events to its callback and to `on_event`. Returns a turn's reply.
inline std::shared_ptr<const coppice_reply> read_events(coppice_stream* started, const Callbacks& callbacks,
                                                        const std::function<void(const coppice_event&)>& on_event) {
  const std::shared_ptr<coppice_stream> stream(started, coppice_stream_free);
  while (true) {
    const coppice_event* event = nullptr;
    check(coppice_stream_next(started, -1, &event));
    const coppice_event_kind kind = event->kind;
    const std::string_view text = view_of(event->text);
    if (kind == COPPICE_EVENT_END) return {stream, event->reply};
    if (kind == COPPICE_EVENT_TEXT && callbacks.on_text) callbacks.on_text(text);
    if (kind == COPPICE_EVENT_THOUGHT && callbacks.on_thought) callbacks.on_thought(text);
    if (kind == COPPICE_EVENT_LOG && callbacks.on_log) callbacks.on_log(text);
    if (kind == COPPICE_EVENT_PROGRESS && callbacks.on_progress)
      callbacks.on_progress({view_of(event->name), event->done_bytes, event->total_bytes});
    on_event(*event);
  }
}

}  // namespace detail

// Sorted by name. These three take the option "home".
inline std::vector<Model> list_models(const Options& options = {}) {
  coppice_model_list* list = nullptr;
  detail::check(coppice_models_list(detail::text_of(detail::to_json(options)), &list));
  const std::unique_ptr<coppice_model_list, void (*)(coppice_model_list*)> owner(list, coppice_model_list_free);
  std::vector<Model> models;
  while (const coppice_model* model = coppice_model_list_at(list, models.size()))
    models.push_back({model->name.data, model->source.data, model->quant.data, model->bytes});
  return models;
}

// Returns the name that the model has been installed under. It also takes "quant", "name" and "force".
inline std::string pull_model(std::string_view source, const Options& options = {}, const Callbacks& callbacks = {}) {
  coppice_stream* stream = nullptr;
  detail::check(coppice_models_pull(detail::text_of(source), detail::text_of(detail::to_json(options)), &stream));
  std::string name;
  detail::read_events(stream, callbacks, [&](const coppice_event& event) {
    if (event.kind == COPPICE_EVENT_INSTALLED) name = detail::view_of(event.name);
  });
  return name;
}

inline void remove_model(std::string_view name, const Options& options = {}) {
  detail::check(coppice_models_remove(detail::text_of(name), detail::text_of(detail::to_json(options))));
}

// Copies share one reply.
class Reply {
 public:
  std::string text() const { return {reply_->text.data, reply_->text.size}; }
  std::string thought() const { return {reply_->thought.data, reply_->thought.size}; }
  std::vector<int32_t> tokens() const { return {reply_->tokens, reply_->tokens + reply_->token_count}; }
  coppice_finish_reason finish_reason() const { return reply_->finish_reason; }
  const coppice_reply& figures() const { return *reply_; }

 private:
  friend class ChatSession;
  explicit Reply(std::shared_ptr<const coppice_reply> reply) : reply_(std::move(reply)) {}

  std::shared_ptr<const coppice_reply> reply_;
};

// A conversation with one model, which is fetched and loaded on first use. Any thread may call any method, and it takes
// one turn at a time.
class ChatSession {
 public:
  explicit ChatSession(std::string_view model, Options options = {}, std::vector<Tool> tools = {})
      : tools_(std::move(tools)) {
    std::string list;
    for (const Tool& tool : tools_) {
      list += list.empty() ? '[' : ',';
      list += detail::to_json({{"name", tool.name},
                               {"description", tool.description},
                               {"parameters", Value::json(tool.parameters.empty() ? "null" : tool.parameters)}});
    }
    if (!list.empty()) options.insert_or_assign("tools", Value::json(list + ']'));
    session_ = detail::open(model, options);
  }

  void load(const Callbacks& callbacks = {}) {
    coppice_stream* stream = nullptr;
    detail::check(coppice_session_load(session_.get(), &stream));
    finish(stream, callbacks);
  }

  Reply reply(std::string_view message, const Options& options = {}, const Callbacks& callbacks = {}) {
    coppice_stream* stream = nullptr;
    detail::check(coppice_session_send(session_.get(), detail::text_of(message),
                                       detail::text_of(detail::to_json(options)), &stream));
    return Reply(finish(stream, callbacks));
  }

  // Adds the messages to the conversation, and answers. If the last is the assistant's, the reply continues it.
  Reply reply_to(const std::vector<Message>& messages, const Options& options = {}, const Callbacks& callbacks = {}) {
    std::string list;
    for (const Message& message : messages) {
      if (!list.empty()) list += ',';
      list += detail::to_json({{"role", message.role}, {"content", message.content}});
    }
    return reply_to_json('[' + list + ']', options, callbacks);
  }

  // The same for a JSON list of Chat Completions messages, which may hold tool calls and their results.
  Reply reply_to_json(std::string_view messages, const Options& options = {}, const Callbacks& callbacks = {}) {
    coppice_stream* stream = nullptr;
    detail::check(coppice_session_send_messages(session_.get(), detail::text_of(messages),
                                                detail::text_of(detail::to_json(options)), &stream));
    return Reply(finish(stream, callbacks));
  }

  // The turn that is running returns what it has.
  void cancel() { detail::check(coppice_session_cancel(session_.get())); }
  // Starts a new conversation. The model stays loaded.
  void reset() { detail::check(coppice_session_reset(session_.get())); }
  // Lets go of the model, as the destructor does.
  void close() { detail::check(coppice_session_close(session_.get())); }

  // A JSON list of Chat Completions messages.
  std::string messages() const {
    char* json = nullptr;
    detail::check(coppice_session_messages(session_.get(), &json));
    return std::unique_ptr<char, void (*)(char*)>(json, coppice_string_free).get();
  }

 private:
  std::string run_tool(std::string_view name, std::string_view arguments) const {
    for (const Tool& tool : tools_) {
      if (tool.name == name) return tool.run(arguments);
    }
    throw Error(COPPICE_INVALID_ARGUMENT, "give tools to ChatSession's constructor, not as an option");
  }

  std::shared_ptr<const coppice_reply> finish(coppice_stream* stream, const Callbacks& callbacks) const {
    return detail::read_events(stream, callbacks, [&](const coppice_event& event) {
      if (event.kind != COPPICE_EVENT_TOOL_CALL) return;
      const std::string result = run_tool(detail::view_of(event.name), detail::view_of(event.text));
      detail::check(coppice_stream_answer(stream, detail::text_of(result)));
    });
  }

  std::vector<Tool> tools_;
  detail::Session session_;
};

// An embedder or a reranker, which is fetched and loaded on first use. Any number of threads may use it at once.
class Embedder {
 public:
  explicit Embedder(std::string_view model, const Options& options = {}) : session_(detail::open(model, options)) {}

  // A vector for each text.
  std::vector<std::vector<float>> embed(const std::vector<std::string>& texts, const Options& options = {},
                                        const Callbacks& callbacks = {}) {
    coppice_stream* stream = nullptr;
    detail::check(coppice_session_embed(session_.get(), detail::text_of(Value(texts).as_json()),
                                        detail::text_of(detail::to_json(options)), &stream));
    std::vector<std::vector<float>> vectors;
    detail::read_events(stream, callbacks, [&](const coppice_event& event) {
      for (size_t row = 0; row < event.rows; ++row)
        vectors.emplace_back(event.values + row * event.columns, event.values + (row + 1) * event.columns);
    });
    return vectors;
  }

  // A score for each document, in their order.
  std::vector<float> rerank(std::string_view query, const std::vector<std::string>& documents,
                            const Options& options = {}, const Callbacks& callbacks = {}) {
    coppice_stream* stream = nullptr;
    detail::check(coppice_session_rerank(session_.get(), detail::text_of(query),
                                         detail::text_of(Value(documents).as_json()),
                                         detail::text_of(detail::to_json(options)), &stream));
    std::vector<float> scores;
    detail::read_events(stream, callbacks, [&](const coppice_event& event) {
      scores.insert(scores.end(), event.values, event.values + event.rows);
    });
    return scores;
  }

  // Cancels its work and lets go of the model, as the destructor does.
  void close() { detail::check(coppice_session_close(session_.get())); }

 private:
  detail::Session session_;
};

}  // namespace v1
}  // namespace coppice
