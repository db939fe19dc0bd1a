// Coppice's C interface. docs/sdks.md lists the options.
//
// Errors    A function that can fail returns a status, and leaves a message for coppice_last_error(). No exception
//           leaves the library, and it never calls back into its caller.
// Threads   Any thread may call any function at any time, except that a handle may not be used during or after the call
//           that frees it. Handles do not survive fork(): a child opens its own.
// Growth    Later releases add functions, options, enumerators and fields at the end of structs, and change none. The
//           library allocates each struct that has a `size`, which tells whether it has a later field. Skip events of
//           unknown kinds.

#ifndef COPPICE_COPPICE_H
#define COPPICE_COPPICE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifndef COPPICE_API
#ifdef _WIN32
#define COPPICE_API
#else
#define COPPICE_API __attribute__((visibility("default")))
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

// UTF-8. What the library is given, it copies. What it gives is also followed by a NUL.
typedef struct coppice_text {
  const char* data;
  size_t size;
} coppice_text;

static inline coppice_text coppice_text_of(const char* string) {
  coppice_text text = {string, string ? strlen(string) : 0};
  return text;
}

typedef enum coppice_status {
  COPPICE_OK = 0,
  COPPICE_INVALID_ARGUMENT = 1,
  COPPICE_CORRUPT = 2,  // A file is cut or damaged.
  COPPICE_UNSUPPORTED = 3,
  COPPICE_NOT_FOUND = 4,
  COPPICE_CONTEXT_LENGTH = 5,  // The conversation does not fit the model's window.
  COPPICE_OUT_OF_MEMORY = 6,
  COPPICE_IO = 7,
  COPPICE_NETWORK = 8,
  COPPICE_BUSY = 9,
  COPPICE_CANCELLED = 10,  // Of any stream but a turn, which ends with a reply.
  COPPICE_CLOSED = 11,
  COPPICE_INTERNAL = 12,  // A fault in Coppice.
} coppice_status;

typedef enum coppice_finish_reason {
  COPPICE_FINISH_STOP = 0,
  COPPICE_FINISH_LENGTH = 1,
  COPPICE_FINISH_CANCELLED = 2,
  COPPICE_FINISH_CONTENT_FILTER = 3,  // A cloud service cut the reply off.
} coppice_finish_reason;

// All that the model wrote in a turn. Where it called tools, texts are joined and figures summed over the rounds.
typedef struct coppice_reply {
  size_t size;
  coppice_text text;
  coppice_text thought;
  const int32_t* tokens;  // Ids. A cloud model gives none.
  size_t token_count;
  coppice_finish_reason finish_reason;
  uint64_t seed;  // Gives this reply again.
  int64_t prompt_tokens;
  int64_t cached_tokens;  // Of the prompt, which earlier turns had computed.
  int64_t reply_tokens;
  int64_t target_passes;
  int64_t drafted_tokens;
  int64_t accepted_tokens;
  double prefill_seconds;  // Up to the first token.
  double decode_seconds;
  double tokens_per_second;  // After the first token.
} coppice_reply;

typedef enum coppice_event_kind {
  COPPICE_EVENT_END = 0,        // The last. A turn's has `reply`.
  COPPICE_EVENT_TEXT = 1,       // `text` is more of the answer, in whole characters,
  COPPICE_EVENT_THOUGHT = 2,    // or of the thought before it.
  COPPICE_EVENT_TOOL_CALL = 3,  // Run tool `name` on the JSON object in `text`, then call coppice_stream_answer().
  COPPICE_EVENT_PROGRESS = 4,   // Model `name` is being fetched.
  COPPICE_EVENT_LOG = 5,        // `text` says where the model runs, or starts with "warning: ".
  COPPICE_EVENT_INSTALLED = 6,  // A pull has installed the model `name`.
  COPPICE_EVENT_VECTORS = 7,    // `values` has a row for each text that was embedded or reranked, in their order.
} coppice_event_kind;

// Fields that its kind does not use are empty.
typedef struct coppice_event {
  size_t size;
  coppice_event_kind kind;
  coppice_text text;
  coppice_text name;
  uint64_t done_bytes;
  uint64_t total_bytes;  // 0 until it is known.
  const coppice_reply* reply;
  const float* values;  // [rows][columns]
  size_t rows;
  size_t columns;
} coppice_event;

// An installed model.
typedef struct coppice_model {
  size_t size;
  coppice_text name;
  coppice_text source;  // The hub repo, folder or file that it came from.
  coppice_text quant;   // Such as "q4".
  uint64_t bytes;
} coppice_model;

typedef struct coppice_model_list coppice_model_list;
// A conversation with one model, or the use of an embedder or a reranker. Open sessions that name a model alike, and
// load it alike, share one copy of it.
typedef struct coppice_session coppice_session;
// A load, a turn, an embedding or a pull, which runs on a thread of the library's, and the events that it has produced.
typedef struct coppice_stream coppice_stream;

// Such as "0.1.0".
COPPICE_API const char* coppice_version(void);
// Such as "invalid_argument".
COPPICE_API const char* coppice_status_name(coppice_status status);
// The message of this thread's last failure, valid until its next.
COPPICE_API const char* coppice_last_error(void);
// Cancels every stream, waits for them, and refuses new ones for good. Call it before exit() if a session may be open.
COPPICE_API void coppice_shutdown(void);

// `model` is as on the command line. `options` is a JSON object, or empty. Nothing is fetched or loaded yet.
COPPICE_API coppice_status coppice_session_open(coppice_text model, coppice_text options, coppice_session** session);
// Starts to fetch and load the model, which the first turn would otherwise do.
COPPICE_API coppice_status coppice_session_load(coppice_session* session, coppice_stream** stream);
// Starts a turn that answers `message`. `options` replace the session's for this turn. Until the turn's end has been
// read, or it is cancelled, the session is busy: sending and resetting fail with COPPICE_BUSY.
// A turn that fails, or is cancelled before any answer, leaves the conversation as it was.
COPPICE_API coppice_status coppice_session_send(coppice_session* session, coppice_text message, coppice_text options,
                                                coppice_stream** stream);
// The same for a JSON list of Chat Completions messages, which are added to the conversation. If the last is the
// assistant's, the reply continues it.
COPPICE_API coppice_status coppice_session_send_messages(coppice_session* session, coppice_text messages,
                                                         coppice_text options, coppice_stream** stream);
// For an embedder: starts to turn a JSON list of texts into vectors, which come as one COPPICE_EVENT_VECTORS. Any
// number of these may run at once.
COPPICE_API coppice_status coppice_session_embed(coppice_session* session, coppice_text texts, coppice_text options,
                                                 coppice_stream** stream);
// The same for a reranker and a JSON list of documents. Each row is one score.
COPPICE_API coppice_status coppice_session_rerank(coppice_session* session, coppice_text query, coppice_text documents,
                                                  coppice_text options, coppice_stream** stream);
// Cancels the session's streams, without waiting.
COPPICE_API coppice_status coppice_session_cancel(coppice_session* session);
// Starts a new conversation, from the opening messages. The model stays loaded.
COPPICE_API coppice_status coppice_session_reset(coppice_session* session);
// The turns that have ended, as a JSON list of Chat Completions messages. Give it to coppice_string_free().
COPPICE_API coppice_status coppice_session_messages(coppice_session* session, char** json);
COPPICE_API void coppice_string_free(char* string);
// Cancels the session's streams, waits for them and lets go of the model. Whatever needs that then fails with
// COPPICE_CLOSED. Closing again, cancelling and reading the messages still work.
COPPICE_API coppice_status coppice_session_close(coppice_session* session);
// Its streams go on. The functions that free take NULL.
COPPICE_API void coppice_session_free(coppice_session* session);

// The installed models, sorted by name. Here and below, `options` is a JSON object, or empty, and may give `home`.
COPPICE_API coppice_status coppice_models_list(coppice_text options, coppice_model_list** list);
// NULL past the last. A model is valid until its list is freed.
COPPICE_API const coppice_model* coppice_model_list_at(const coppice_model_list* list, size_t index);
COPPICE_API void coppice_model_list_free(coppice_model_list* list);
// Starts to install a source, as `coppice pull` does. `options` may also give `quant`, `name` and `force`. A pull that
// is cancelled fails with COPPICE_CANCELLED, and the next one resumes it.
COPPICE_API coppice_status coppice_models_pull(coppice_text source, coppice_text options, coppice_stream** stream);
// Removes a model or an unfinished pull, as `coppice rm` does.
COPPICE_API coppice_status coppice_models_remove(coppice_text name, coppice_text options);

// Waits for the next event, for ever if `timeout_ms` is negative, and gives NULL if none came. An event is valid until
// the stream is freed. The last is COPPICE_EVENT_END or a failure, and is repeated.
COPPICE_API coppice_status coppice_stream_next(coppice_stream* stream, int32_t timeout_ms, const coppice_event** event);
// For event loops: gives a socket that becomes readable when there may be events. Discard what it holds, then take
// events with a timeout of 0 until there is none. The caller closes it. A stream gives only one.
COPPICE_API coppice_status coppice_stream_watch(coppice_stream* stream, int* descriptor);
// Gives the result of the last COPPICE_EVENT_TOOL_CALL. The turn waits until then.
COPPICE_API coppice_status coppice_stream_answer(coppice_stream* stream, coppice_text result);
// Does not wait. The stream soon ends, and asks for no more tools.
COPPICE_API coppice_status coppice_stream_cancel(coppice_stream* stream);
// Cancels it, and does not wait.
COPPICE_API void coppice_stream_free(coppice_stream* stream);

#ifdef __cplusplus
}
#endif

#endif
