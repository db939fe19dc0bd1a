// The functions of coppice.h: they check what they are given, and turn exceptions into statuses.

#include <coppice/coppice.h>

#include <cstdio>

#include "api/sdk/models.h"
#include "api/sdk/session.h"
#include "base/error.h"
#include "base/platform.h"
#include "text/chat_messages.h"
#include "text/tokenizer/unicode.h"

namespace coppice::sdk {

template <class Object>
struct Handle {
  std::shared_ptr<Object> object;
  int64_t process = platform::process_id();
};

namespace {

constexpr size_t kMaxTextBytes = size_t{64} << 20;

thread_local char last_error[2048];  // Keeping a message must not need memory.

coppice_status status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalidArgument:
      return COPPICE_INVALID_ARGUMENT;
    case ErrorKind::kCorrupt:
      return COPPICE_CORRUPT;
    case ErrorKind::kUnsupported:
      return COPPICE_UNSUPPORTED;
    case ErrorKind::kNotFound:
      return COPPICE_NOT_FOUND;
    case ErrorKind::kContextLength:
      return COPPICE_CONTEXT_LENGTH;
    case ErrorKind::kOutOfMemory:
      return COPPICE_OUT_OF_MEMORY;
    case ErrorKind::kIo:
      return COPPICE_IO;
    case ErrorKind::kNetwork:
      return COPPICE_NETWORK;
    case ErrorKind::kBusy:
      return COPPICE_BUSY;
    case ErrorKind::kCancelled:
      return COPPICE_CANCELLED;
  }
  return COPPICE_INTERNAL;
}

coppice_status failed(coppice_status status, const char* message) noexcept {
  std::snprintf(last_error, sizeof last_error, "%s", message);
  // It may quote a file or a server, or have been cut within a character.
  for (char* rest = last_error; *(rest += valid_utf8_prefix(rest)) != '\0';) *rest = '?';
  return status;
}

template <class Action>
coppice_status guarded(const Action& action) noexcept {
  try {
    action();
    return COPPICE_OK;
  } catch (const Error& error) {
    return failed(status_of(error.kind()), error.what());
  } catch (const Closed& error) {
    return failed(COPPICE_CLOSED, error.what());
  } catch (const std::bad_alloc&) {
    return failed(COPPICE_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return failed(COPPICE_INTERNAL, error.what());
  } catch (...) {
    return failed(COPPICE_INTERNAL, "an unknown exception");
  }
}

template <class Target>
Target& given(Target* pointer, const char* name) {
  if (pointer == nullptr) fail(ErrorKind::kInvalidArgument, "{} is a null pointer", name);
  return *pointer;
}

// A result's place, emptied in case the call fails.
template <class Target>
Target& place(Target* pointer, Target nothing = {}) {
  return given(pointer, "the place for the result") = nothing;
}

template <class Object>
Object& object_of(Handle<Object>* handle) {
  if (given(handle, "the handle").process != platform::process_id())
    throw Closed("the session belongs to the parent process: open another after fork()");
  return *handle->object;
}

// What a child of fork() inherits cannot be destroyed, since that would wait for threads that it does not have.
template <class Target>
void free_handle(Target* handle) {
  if (handle != nullptr && handle->process == platform::process_id()) delete handle;
}

std::string_view text_of(coppice_text text, const char* name) {
  const std::string_view view(&given(text.data, name), text.size);
  if (view.size() > kMaxTextBytes) fail(ErrorKind::kInvalidArgument, "{} is larger than 64 MiB", name);
  if (const size_t valid = valid_utf8_prefix(view); valid < view.size()) {
    fail(ErrorKind::kInvalidArgument, "{} is not UTF-8: it has the byte 0x{:02X} at offset {}", name,
         static_cast<uint8_t>(view[valid]), valid);
  }
  return view;
}

std::string_view options_of(coppice_text text) { return text.size == 0 ? "" : text_of(text, "the options' text"); }

}  // namespace
}  // namespace coppice::sdk

namespace sdk = coppice::sdk;

struct coppice_session : sdk::Handle<sdk::Session> {};
struct coppice_stream : sdk::Handle<sdk::Stream> {};
struct coppice_model_list : sdk::ModelList {
  using ModelList::ModelList;
};

const char* coppice_version() { return COPPICE_VERSION; }

const char* coppice_status_name(coppice_status status) {
  constexpr const char* kNames[] = {
      "ok", "invalid_argument", "corrupt", "unsupported", "not_found", "context_length", "out_of_memory",
      "io", "network",          "busy",    "cancelled",   "closed",    "internal"};
  static_assert(std::size(kNames) == COPPICE_INTERNAL + 1);
  return static_cast<size_t>(status) < std::size(kNames) ? kNames[status] : "unknown";
}

const char* coppice_last_error() { return sdk::last_error; }

void coppice_shutdown() { sdk::guarded(sdk::Stream::shut_down); }

coppice_status coppice_session_open(coppice_text model, coppice_text options, coppice_session** session) {
  return sdk::guarded([&] {
    coppice_session*& result = sdk::place(session);
    sdk::SessionOptions chosen = sdk::read_session_options(sdk::text_of(model, "the model"), sdk::options_of(options));
    result = new coppice_session{{std::make_shared<sdk::Session>(std::move(chosen))}};
  });
}

coppice_status coppice_session_load(coppice_session* session, coppice_stream** stream) {
  return sdk::guarded([&] {
    coppice_stream*& result = sdk::place(stream);
    result = new coppice_stream{{sdk::object_of(session).load()}};
  });
}

coppice_status coppice_session_send(coppice_session* session, coppice_text message, coppice_text options,
                                    coppice_stream** stream) {
  return sdk::guarded([&] {
    coppice_stream*& result = sdk::place(stream);
    coppice::Json messages =
        coppice::Json::array({coppice::make_message("user", sdk::text_of(message, "the message"))});
    result = new coppice_stream{{sdk::object_of(session).send(std::move(messages), sdk::options_of(options))}};
  });
}

coppice_status coppice_session_send_messages(coppice_session* session, coppice_text messages, coppice_text options,
                                             coppice_stream** stream) {
  return sdk::guarded([&] {
    coppice_stream*& result = sdk::place(stream);
    coppice::Json list = sdk::read_messages(sdk::text_of(messages, "the messages' text"));
    result = new coppice_stream{{sdk::object_of(session).send(std::move(list), sdk::options_of(options))}};
  });
}

coppice_status coppice_session_embed(coppice_session* session, coppice_text texts, coppice_text options,
                                     coppice_stream** stream) {
  return sdk::guarded([&] {
    coppice_stream*& result = sdk::place(stream);
    sdk::EmbedRequest request =
        sdk::read_embed_request(std::nullopt, sdk::text_of(texts, "the list of texts"), sdk::options_of(options));
    result = new coppice_stream{{sdk::object_of(session).embed(std::move(request))}};
  });
}

coppice_status coppice_session_rerank(coppice_session* session, coppice_text query, coppice_text documents,
                                      coppice_text options, coppice_stream** stream) {
  return sdk::guarded([&] {
    coppice_stream*& result = sdk::place(stream);
    sdk::EmbedRequest request = sdk::read_embed_request(
        sdk::text_of(query, "the query"), sdk::text_of(documents, "the list of documents"), sdk::options_of(options));
    result = new coppice_stream{{sdk::object_of(session).embed(std::move(request))}};
  });
}

coppice_status coppice_session_cancel(coppice_session* session) {
  return sdk::guarded([&] { sdk::object_of(session).cancel(); });
}

coppice_status coppice_session_reset(coppice_session* session) {
  return sdk::guarded([&] { sdk::object_of(session).reset(); });
}

coppice_status coppice_session_messages(coppice_session* session, char** json) {
  return sdk::guarded([&] {
    char*& result = sdk::place(json);
    const std::string text = sdk::object_of(session).messages();
    result = new char[text.size() + 1]();
    text.copy(result, text.size());
  });
}

void coppice_string_free(char* string) { delete[] string; }

coppice_status coppice_session_close(coppice_session* session) {
  return sdk::guarded([&] { sdk::object_of(session).close(); });
}

void coppice_session_free(coppice_session* session) { sdk::free_handle(session); }

coppice_status coppice_models_list(coppice_text options, coppice_model_list** list) {
  return sdk::guarded([&] {
    coppice_model_list*& result = sdk::place(list);
    result = new coppice_model_list(coppice::Store(sdk::read_store_options(sdk::options_of(options)).home));
  });
}

const coppice_model* coppice_model_list_at(const coppice_model_list* list, size_t index) {
  return list != nullptr ? list->at(index) : nullptr;
}

void coppice_model_list_free(coppice_model_list* list) { delete list; }

coppice_status coppice_models_pull(coppice_text source, coppice_text options, coppice_stream** stream) {
  return sdk::guarded([&] {
    coppice_stream*& result = sdk::place(stream);
    result = new coppice_stream{{sdk::start_pull(std::string(sdk::text_of(source, "the source")),
                                                 sdk::read_pull_options(sdk::options_of(options)))}};
  });
}

coppice_status coppice_models_remove(coppice_text name, coppice_text options) {
  return sdk::guarded([&] {
    coppice::Store(sdk::read_store_options(sdk::options_of(options)).home)
        .remove(std::string(sdk::text_of(name, "the name")));
  });
}

coppice_status coppice_stream_next(coppice_stream* stream, int32_t timeout_ms, const coppice_event** event) {
  return sdk::guarded([&] {
    const coppice_event*& result = sdk::place(event);
    result = sdk::object_of(stream).next(timeout_ms);
  });
}

coppice_status coppice_stream_watch(coppice_stream* stream, int* descriptor) {
  return sdk::guarded([&] {
    int& result = sdk::place(descriptor, -1);
    result = sdk::object_of(stream).watch();
  });
}

coppice_status coppice_stream_answer(coppice_stream* stream, coppice_text result) {
  return sdk::guarded([&] { sdk::object_of(stream).answer(sdk::text_of(result, "the tool's result")); });
}

coppice_status coppice_stream_cancel(coppice_stream* stream) {
  return sdk::guarded([&] { sdk::object_of(stream).cancel(); });
}

void coppice_stream_free(coppice_stream* stream) {
  if (stream != nullptr && stream->process == coppice::platform::process_id()) stream->object->cancel();
  sdk::free_handle(stream);
}
