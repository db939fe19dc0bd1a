// coppice.h for JavaScript, function for function. None of them waits for a model: events.js watches each stream's
// socket.

#define NAPI_VERSION 8
#include <coppice/coppice.h>
#include <node_api.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string>

namespace {

struct Thrown {};  // A JavaScript exception is pending.

// One call from JavaScript.
class Call {
 public:
  Call(napi_env env, napi_callback_info info) : env_(env) {
    size_t count = arguments_.size();
    napi_get_cb_info(env, info, &count, arguments_.data(), nullptr, nullptr);
  }

  napi_env env() const { return env_; }
  napi_value argument(int index) const { return arguments_[index]; }

  void check(napi_status status, const char* problem = "Node refused a call from Coppice's addon") const {
    if (status == napi_ok) return;
    napi_throw_type_error(env_, nullptr, problem);
    throw Thrown();
  }

  void check(coppice_status status) const {
    if (status == COPPICE_OK) return;
    napi_throw_error(env_, coppice_status_name(status), coppice_last_error());
    throw Thrown();
  }

  // Valid until the call ends.
  coppice_text text(int index) {
    size_t size = 0;
    check(napi_get_value_string_utf8(env_, arguments_[index], nullptr, 0, &size), "expected a string");
    std::string& kept = texts_[index];
    kept.resize(size);
    check(napi_get_value_string_utf8(env_, arguments_[index], kept.data(), size + 1, &size));
    return {kept.data(), size};
  }

  // The first argument.
  template <class Handle>
  Handle* handle() const {
    void* pointer = nullptr;
    check(napi_unwrap(env_, arguments_[0], &pointer));
    return static_cast<Handle*>(pointer);
  }

  // An object that frees the handle when it is collected.
  template <class Handle, void (*Free)(Handle*)>
  napi_value wrap(Handle* handle) const {
    std::unique_ptr<Handle, void (*)(Handle*)> owner(handle, Free);
    const auto finalize = [](napi_env, void* pointer, void*) { Free(static_cast<Handle*>(pointer)); };
    napi_value wrapper = object({});
    check(napi_wrap(env_, wrapper, handle, finalize, nullptr, nullptr));
    static_cast<void>(owner.release());
    return wrapper;
  }

  napi_value number(auto value) const { return make(napi_create_double, static_cast<double>(value)); }
  napi_value string(coppice_text text) const { return make(napi_create_string_utf8, text.data, text.size); }

  napi_value object(std::initializer_list<std::pair<const char*, napi_value>> fields) const {
    napi_value result = make(napi_create_object);
    for (const auto& [name, value] : fields) check(napi_set_named_property(env_, result, name, value));
    return result;
  }

  napi_value make(auto create, auto... values) const {
    napi_value result = nullptr;
    check(create(env_, values..., &result));
    return result;
  }

 private:
  napi_env env_;
  std::array<napi_value, 4> arguments_{};
  std::array<std::string, 4> texts_;
};

napi_value reply_object(const Call& call, const coppice_reply& reply) {
  napi_value tokens = call.make(napi_create_array);
  for (uint32_t i = 0; i < reply.token_count; ++i)
    call.check(napi_set_element(call.env(), tokens, i, call.number(reply.tokens[i])));
  constexpr const char* kFinishReasons[] = {"stop", "length", "cancelled", "content_filter"};
  return call.object({{"text", call.string(reply.text)},
                      {"thought", call.string(reply.thought)},
                      {"tokens", tokens},
                      {"finishReason", call.string(coppice_text_of(kFinishReasons[reply.finish_reason]))},
                      {"seed", call.number(reply.seed)},
                      {"promptTokens", call.number(reply.prompt_tokens)},
                      {"cachedTokens", call.number(reply.cached_tokens)},
                      {"replyTokens", call.number(reply.reply_tokens)},
                      {"targetPasses", call.number(reply.target_passes)},
                      {"draftedTokens", call.number(reply.drafted_tokens)},
                      {"acceptedTokens", call.number(reply.accepted_tokens)},
                      {"prefillSeconds", call.number(reply.prefill_seconds)},
                      {"decodeSeconds", call.number(reply.decode_seconds)},
                      {"tokensPerSecond", call.number(reply.tokens_per_second)}});
}

napi_value version(Call& call) { return call.string(coppice_text_of(coppice_version())); }

napi_value shut_down(Call& /*call*/) {
  coppice_shutdown();
  return nullptr;
}

napi_value open_session(Call& call) {
  coppice_session* session = nullptr;
  call.check(coppice_session_open(call.text(0), call.text(1), &session));
  return call.wrap<coppice_session, coppice_session_free>(session);
}

napi_value load(Call& call) {
  coppice_stream* stream = nullptr;
  call.check(coppice_session_load(call.handle<coppice_session>(), &stream));
  return call.wrap<coppice_stream, coppice_stream_free>(stream);
}

template <auto Start>
napi_value start_with_texts(Call& call) {
  coppice_stream* stream = nullptr;
  call.check(Start(call.handle<coppice_session>(), call.text(1), call.text(2), &stream));
  return call.wrap<coppice_stream, coppice_stream_free>(stream);
}

napi_value rerank(Call& call) {
  coppice_stream* stream = nullptr;
  call.check(coppice_session_rerank(call.handle<coppice_session>(), call.text(1), call.text(2), call.text(3), &stream));
  return call.wrap<coppice_stream, coppice_stream_free>(stream);
}

template <class Handle, coppice_status (*Function)(Handle*)>
napi_value command(Call& call) {
  call.check(Function(call.handle<Handle>()));
  return nullptr;
}

napi_value messages(Call& call) {
  char* json = nullptr;
  call.check(coppice_session_messages(call.handle<coppice_session>(), &json));
  const std::unique_ptr<char, void (*)(char*)> owner(json, coppice_string_free);
  return call.string(coppice_text_of(json));
}

// Closing waits for the streams and unloads the model, so it runs in Node's thread pool and gives a promise.
napi_value close_session(Call& call) {
  struct Closing {
    coppice_session* session;
    napi_ref keeper = nullptr;  // Of the session's wrapper.
    napi_deferred deferred = nullptr;
    napi_async_work work = nullptr;
  };
  const auto run = [](napi_env, void* data) { coppice_session_close(static_cast<Closing*>(data)->session); };
  const auto finish = [](napi_env env, napi_status, void* data) {
    const std::unique_ptr<Closing> closed(static_cast<Closing*>(data));
    napi_value nothing = nullptr;
    napi_get_undefined(env, &nothing);
    napi_resolve_deferred(env, closed->deferred, nothing);
    napi_delete_reference(env, closed->keeper);
    napi_delete_async_work(env, closed->work);
  };
  auto closing = std::make_unique<Closing>(Closing{call.handle<coppice_session>()});
  napi_value promise = call.make(napi_create_promise, &closing->deferred);
  napi_value name = call.string(coppice_text_of("coppice.close"));
  call.check(napi_create_reference(call.env(), call.argument(0), 1, &closing->keeper));
  call.check(napi_create_async_work(call.env(), nullptr, name, run, finish, closing.get(), &closing->work));
  call.check(napi_queue_async_work(call.env(), closing->work));
  static_cast<void>(closing.release());
  return promise;
}

napi_value list_models(Call& call) {
  coppice_model_list* list = nullptr;
  call.check(coppice_models_list(call.text(0), &list));
  const std::unique_ptr<coppice_model_list, void (*)(coppice_model_list*)> owner(list, coppice_model_list_free);
  napi_value models = call.make(napi_create_array);
  for (uint32_t i = 0; const coppice_model* model = coppice_model_list_at(list, i); ++i) {
    napi_value entry = call.object({{"name", call.string(model->name)},
                                    {"source", call.string(model->source)},
                                    {"quant", call.string(model->quant)},
                                    {"bytes", call.number(model->bytes)}});
    call.check(napi_set_element(call.env(), models, i, entry));
  }
  return models;
}

napi_value pull_model(Call& call) {
  coppice_stream* stream = nullptr;
  call.check(coppice_models_pull(call.text(0), call.text(1), &stream));
  return call.wrap<coppice_stream, coppice_stream_free>(stream);
}

napi_value remove_model(Call& call) {
  call.check(coppice_models_remove(call.text(0), call.text(1)));
  return nullptr;
}

napi_value values_buffer(const Call& call, const coppice_event& event) {
  const size_t count = event.rows * event.columns;
  void* data = nullptr;
  napi_value buffer = call.make(napi_create_arraybuffer, count * sizeof(float), &data);
  std::copy_n(event.values, count, static_cast<float*>(data));
  return buffer;
}

napi_value next_event(Call& call) {
  const coppice_event* event = nullptr;
  call.check(coppice_stream_next(call.handle<coppice_stream>(), 0, &event));
  if (event == nullptr) return nullptr;
  if (event->kind == COPPICE_EVENT_VECTORS)
    return call.object({{"kind", call.number(event->kind)},
                        {"values", values_buffer(call, *event)},
                        {"columns", call.number(event->columns)}});
  return call.object(
      {{"kind", call.number(event->kind)},
       {"text", call.string(event->text)},
       {"name", call.string(event->name)},
       {"doneBytes", call.number(event->done_bytes)},
       {"totalBytes", call.number(event->total_bytes)},
       {"reply", event->reply != nullptr ? reply_object(call, *event->reply) : call.make(napi_get_undefined)}});
}

napi_value watch(Call& call) {
  int descriptor = -1;
  call.check(coppice_stream_watch(call.handle<coppice_stream>(), &descriptor));
  return call.number(descriptor);
}

napi_value answer(Call& call) {
  call.check(coppice_stream_answer(call.handle<coppice_stream>(), call.text(1)));
  return nullptr;
}

template <napi_value (*Function)(Call&)>
napi_property_descriptor method(const char* name) {
  const auto guarded = [](napi_env env, napi_callback_info info) -> napi_value {
    try {
      Call call(env, info);
      return Function(call);
    } catch (const Thrown&) {
    } catch (const std::bad_alloc&) {
      napi_throw_error(env, coppice_status_name(COPPICE_OUT_OF_MEMORY), "out of memory");
    }
    return nullptr;
  };
  return {name, nullptr, guarded, nullptr, nullptr, nullptr, napi_enumerable, nullptr};
}

}  // namespace

NAPI_MODULE_INIT() {
  const std::array methods = {method<version>("version"),
                              method<shut_down>("shutdown"),
                              method<open_session>("open"),
                              method<load>("load"),
                              method<start_with_texts<coppice_session_send>>("send"),
                              method<start_with_texts<coppice_session_send_messages>>("sendMessages"),
                              method<start_with_texts<coppice_session_embed>>("embed"),
                              method<rerank>("rerank"),
                              method<command<coppice_session, coppice_session_cancel>>("cancel"),
                              method<command<coppice_session, coppice_session_reset>>("reset"),
                              method<messages>("messages"),
                              method<close_session>("close"),
                              method<list_models>("listModels"),
                              method<pull_model>("pullModel"),
                              method<remove_model>("removeModel"),
                              method<next_event>("next"),
                              method<watch>("watch"),
                              method<answer>("answer"),
                              method<command<coppice_stream, coppice_stream_cancel>>("cancelStream")};
  return napi_define_properties(env, exports, methods.size(), methods.data()) == napi_ok ? exports : nullptr;
}
