// The C interface and the C++ header over it, on a model of random weights. Grammars make it call tools.

#include <future>

#include "api/sizes.h"
#include "store/tiny_checkpoint.h"

// Last, since the engine has classes of the same names.
#include "base/platform.h"
#include "base/sockets.h"
#include "coppice/coppice.hpp"

namespace coppice {
inline namespace v1 {
namespace {

using testing::HasSubstr;

const Options kEndless = {{"ignore_eos", true}, {"max_tokens", nullptr}};
const Options kCallClock = {{"tool_choice", Value::json(R"({"name": "clock"})")}, {"max_tokens", 120}};
constexpr const char* kZone =
    R"({"type": "object", "properties": {"zone": {"const": "UTC"}}, "required": ["zone"], "additionalProperties": false})";

coppice_text text(const char* string) { return coppice_text_of(string); }

// Such as "busy: the session is...", or "ok".
std::string failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return std::string(coppice_status_name(error.status())) + ": " + error.what();
  }
  return "ok";
}

const coppice_event& next_of_kind(coppice_stream* stream, coppice_event_kind kind) {
  const coppice_event* event = nullptr;
  do {
    if (coppice_stream_next(stream, -1, &event) != COPPICE_OK) throw std::runtime_error(coppice_last_error());
  } while (event->kind != kind && event->kind != COPPICE_EVENT_END);
  EXPECT_EQ(event->kind, kind);
  return *event;
}

class SdkTest : public StoreFixture {
 protected:
  SdkTest() {
    checkpoint_ = TinyCheckpoint(300);
    checkpoint_.files["config.json"].insert(1, R"("max_position_embeddings": 100000, )");
    store_.pull(checkpoint_.write(folder_), pull_as(std::nullopt, "noise", true));
  }
  ~SdkTest() override {
    coppice_stream_free(stream_);
    if (session_ != nullptr) coppice_session_close(session_);
    coppice_session_free(session_);
  }

  ChatSession open(Options options = {}, std::vector<Tool> tools = {}, const char* model = "noise") const {
    options.insert(
        {{"home", store_.home().string()}, {"device", "cpu"}, {"threads", 1}, {"seed", 5}, {"max_tokens", 8}});
    return ChatSession(model, options, std::move(tools));
  }

  void start_in_c(const char* options) {
    const std::string loading = fmt::format(R"({{"home": "{}", "device": "cpu"}})", store_.home().generic_string());
    ASSERT_EQ(coppice_session_open(text("noise"), text(loading.c_str()), &session_), COPPICE_OK);
    ASSERT_EQ(coppice_session_send(session_, text("Hi"), text(options), &stream_), COPPICE_OK);
  }

  coppice_session* session_ = nullptr;
  coppice_stream* stream_ = nullptr;
};

TEST_F(SdkTest, EmbedsAndReranks) {
  const Options home = {{"home", store_.home().string()}, {"device", "cpu"}};
  for (const std::string name : {"BertModel", "BertForSequenceClassification"}) {
    checkpoint_.files["config.json"] = R"({"model_type": "bert", "vocab_size": 300, "hidden_size": 64, "num_labels": 1,
        "num_attention_heads": 2, "intermediate_size": 64, "num_hidden_layers": 1, "architectures": [")" +
                                       name + "\"]}";
    store_.pull(checkpoint_.write(folder_), pull_as(std::nullopt, name, true));
  }
  Embedder embedder("BertModel", home);
  const std::vector<std::vector<float>> vectors = embedder.embed({"one", "t\"wo", "one"}, {{"dimensions", 10}});
  ASSERT_THAT(vectors, testing::AllOf(testing::SizeIs(3), testing::Each(testing::SizeIs(10))));
  EXPECT_EQ(vectors[0], vectors[2]);
  EXPECT_NE(vectors[0], vectors[1]);
  EXPECT_THAT(failure_of([&] { embedder.embed({"a"}, {{"top_k", 1}}); }), HasSubstr("no option named"));
  EXPECT_THAT(Embedder("BertForSequenceClassification", home).rerank("a", {"b", "c"}), testing::SizeIs(2));
  EXPECT_THAT(failure_of([&] { open({}, {}, "BertModel").reply("Hi"); }), HasSubstr("is an embedder"));
  EXPECT_THAT(failure_of([&] {
                open().reply("Hi", {{"images", std::vector<std::string>{"none.png"}}});
              }),
              HasSubstr("images[0]"));
}

TEST_F(SdkTest, StreamsAConversationAndStartsAnotherOnTheLoadedModel) {
  std::string streamed;
  int loads = 0;
  const Callbacks callbacks{.on_text = [&](std::string_view piece) { streamed += piece; },
                            .on_log = [&](std::string_view /*line*/) { ++loads; }};
  ChatSession session = open({{"system", "Say \"a\\b\".\n"}, {"ignore_eos", true}});
  const Reply first = session.reply(std::string_view("a\0b", 3), {}, callbacks);
  EXPECT_EQ(first.text(), streamed);
  EXPECT_EQ(first.tokens().size(), 8U);
  EXPECT_EQ(first.finish_reason(), COPPICE_FINISH_LENGTH);
  EXPECT_EQ(first.figures().seed, 5U);
  EXPECT_THAT(session.messages(), HasSubstr(R"("Say \"a\\b\".\n"},{"role":"user","content":"a\u0000b"})"));
  EXPECT_GE(session.reply("More", {{"max_tokens", 2}}).figures().cached_tokens, first.figures().prompt_tokens);

  session.reset();
  EXPECT_EQ(session.reply(std::string_view("a\0b", 3), {}, callbacks).tokens(), first.tokens());
  open().load(callbacks);
  EXPECT_EQ(loads, 1);
  session.close();
  open().load(callbacks);
  EXPECT_EQ(loads, 2);
}

TEST_F(SdkTest, AddsAListOfMessagesAndContinuesAnAssistants) {
  const std::string earlier = R"([{"role":"user","content":"One"},{"role":"assistant","content":"Two"})";
  const Reply expected = open({{"messages", Value::json(earlier + "]")}}).reply("Three");
  ChatSession session = open();
  EXPECT_EQ(session.reply_to({{"user", "One"}, {"assistant", "Two"}, {"user", "Three"}}).tokens(), expected.tokens());
  EXPECT_THAT(session.messages(), testing::StartsWith(earlier + R"(,{"role":"user","content":"Three"},{)"));

  session.reset();
  EXPECT_THAT(failure_of([&] { session.reply_to({}); }), HasSubstr("at least one message"));
  EXPECT_THAT(failure_of([&] {
                session.reply_to({{"robot", "Hi"}});
              }),
              HasSubstr("invalid_argument: messages[0].role"));
  EXPECT_THAT(failure_of([&] { session.reply_to_json("[{"); }), HasSubstr("invalid_argument: messages"));
  EXPECT_THAT(failure_of([&] { session.reply_to({{"assistant", "Hi"}}); }), HasSubstr("cannot be the first"));
  session.reply_to({{"user", "One"}, {"assistant", "Tw"}}, {{"grammar", R"(root ::= "o")"}});
  EXPECT_EQ(session.messages(), earlier + "]");
}

TEST_F(SdkTest, PullsListsAndRemovesModels) {
  const Value home = store_.home().string();
  uint64_t done = 0;
  const Callbacks callbacks{.on_progress = [&](const Progress& progress) { done = progress.done_bytes; }};
  EXPECT_EQ(pull_model(folder_.string(), {{"home", home}, {"name", "copy"}, {"quant", "q8"}}, callbacks), "copy");
  EXPECT_GT(done, 0U);
  const std::vector<Model> models = list_models({{"home", home}});
  ASSERT_EQ(models.size(), 2U);
  EXPECT_EQ(models[0].name + " " + models[0].quant + " " + models[1].name, "copy q8 noise");
  EXPECT_EQ(models[0].source, canonical(folder_).string());
  EXPECT_EQ(models[0].bytes, file_size(store_.find("copy").path));

  remove_model("copy", {{"home", home}});
  EXPECT_EQ(store_.list().models.size(), 1U);
  EXPECT_THAT(failure_of([&] { remove_model("copy", {{"home", home}}); }), HasSubstr("not_found: no model named copy"));
  EXPECT_THAT(failure_of([&] { pull_model("./absent", {{"home", home}}); }), HasSubstr("not_found: ./absent"));
  EXPECT_THAT(failure_of([&] { pull_model("./absent", {{"quant", "q3"}}); }), HasSubstr("invalid_argument: quant"));
  EXPECT_THAT(failure_of([&] { list_models({{"hom", home}}); }), HasSubstr("no option named \"hom\""));
}

TEST_F(SdkTest, AToolsResultJoinsTheConversation) {
  const auto clock = [](std::string_view arguments) { return "noon in " + std::string(arguments); };
  ChatSession session = open({{"max_tool_rounds", 1}}, {{"clock", "Tells the time", kZone, clock}});
  session.reply("Time?", kCallClock);
  EXPECT_THAT(session.messages(),
              testing::ContainsRegex(R"("role":"tool","content":"noon in ...zone..:..UTC...","tool_call_id":"call_)"
                                     R"(\w*","name":"clock".,."role":"assistant")"));

  session.reset();
  Options cut = kCallClock;
  cut.insert_or_assign("max_tokens", 40);
  EXPECT_EQ(session.reply("Time?", cut).finish_reason(), COPPICE_FINISH_LENGTH);
  EXPECT_THAT(session.messages(), HasSubstr("error: the reply was cut off"));
}

TEST_F(SdkTest, ACallbackOrToolThatThrowsCancelsOnlyItsTurn) {
  const auto broken = [](std::string_view /*text*/) -> std::string { throw std::logic_error("mine"); };
  ChatSession session = open({}, {{"clock", "", kZone, broken}});
  EXPECT_THROW(session.reply("Time?", kCallClock), std::logic_error);
  EXPECT_THAT(session.messages(), HasSubstr("error: the call was cancelled"));
  EXPECT_EQ(session.reply("Hi", {{"grammar", "root ::= \"yes\""}, {"tool_choice", "none"}}).text(), "yes");

  ChatSession plain = open();
  EXPECT_THROW(plain.reply("Hi", kEndless, {.on_text = broken}), std::logic_error);
  plain.reset();
  EXPECT_EQ(plain.reply("Hi").tokens(), open().reply("Hi").tokens());
}

TEST_F(SdkTest, NamesWhatIsWrongAndKeepsTheConversation) {
  const auto opening = [&](const Options& options) { return failure_of([&] { open(options); }); };
  EXPECT_EQ(opening({{"temprature", 1}}), "invalid_argument: there is no option named \"temprature\"");
  EXPECT_THAT(opening({{"temperature", -1}}), HasSubstr("invalid_argument: temperature"));
  EXPECT_THAT(opening({{"reasoning_effort", "huge"}}), HasSubstr("low, medium, high"));
  EXPECT_THAT(opening({{"threads", "2"}}), HasSubstr("invalid_argument: threads"));
  EXPECT_THAT(opening({{"memory", "2 gigs"}}), HasSubstr("memory must be a size"));
  EXPECT_THAT(opening({{"top_p", NAN}}), HasSubstr("invalid_argument: options: not valid JSON"));
  EXPECT_THAT(opening({{"schema", Value::json(std::string(9999, '['))}}), HasSubstr("nested more than"));
  EXPECT_THAT(opening({{"system", "\xFF"}}), HasSubstr("not UTF-8"));
  EXPECT_THAT(failure_of([&] { open({}, {}, ""); }), HasSubstr("the model must not be empty"));
  EXPECT_THAT(failure_of([&] { open({}, {}, "./absent").load(); }), HasSubstr("not_found: "));
  EXPECT_THAT(failure_of([&] { open({{"memory", "1M"}}).load(); }), HasSubstr("out_of_memory: "));

  ChatSession session = open({{"context", 64}});
  EXPECT_EQ(failure_of([&] { session.reply("caf\xE9"); }),
            "invalid_argument: the message is not UTF-8: it has the byte 0xE9 at offset 3");
  EXPECT_THAT(failure_of([&] { session.reply("Hi", {{"draft", "off"}}); }), HasSubstr("an option of the session"));
  EXPECT_THAT(failure_of([&] { session.reply(std::string(99, 'a')); }), HasSubstr("context_length: "));
  EXPECT_EQ(session.messages(), "[]");
  session.reply("Hi");

  session.close();
  session.close();
  EXPECT_EQ(failure_of([&] { session.reply("Hi"); }), "closed: the session is closed");
  EXPECT_EQ(failure_of([&] { session.load(); }), "closed: the session is closed");
  EXPECT_THAT(session.messages(), HasSubstr("assistant"));
}

TEST_F(SdkTest, AnotherThreadFindsItBusyAndCanCancelOrCloseIt) {
  for (const auto stop : {&ChatSession::cancel, &ChatSession::close}) {
    ChatSession session = open();
    std::promise<void> begun;
    std::once_flag once;
    const auto tell = [&](std::string_view /*piece*/) { std::call_once(once, [&] { begun.set_value(); }); };
    auto reply = std::async(std::launch::async, [&] { return session.reply("Hi", kEndless, {.on_text = tell}); });
    begun.get_future().wait();
    EXPECT_THAT(failure_of([&] { session.reply("Me too"); }), HasSubstr("busy: "));
    EXPECT_THAT(failure_of([&] { session.reset(); }), HasSubstr("busy: "));
    EXPECT_EQ(session.messages(), "[]");
    (session.*stop)();
    EXPECT_THAT(session.messages(), HasSubstr("assistant"));
    EXPECT_EQ(reply.get().finish_reason(), COPPICE_FINISH_CANCELLED);
  }
}

TEST_F(SdkTest, SessionsOnSeveralThreadsGiveTheSameTokens) {
  const auto answer = [&] { return open({{"parallel", 2}}).reply("Hi").tokens(); };
  std::vector<std::future<std::vector<int32_t>>> others(3);
  for (auto& other : others) other = std::async(std::launch::async, answer);
  const std::vector<int32_t> expected = answer();
  for (auto& other : others) EXPECT_EQ(other.get(), expected);
}

TEST_F(SdkTest, AStreamOutlivesItsSession) {
  start_in_c(R"({"ignore_eos": true})");
  const coppice_event& first = next_of_kind(stream_, COPPICE_EVENT_TEXT);
  coppice_session_free(std::exchange(session_, nullptr));
  next_of_kind(stream_, COPPICE_EVENT_TEXT);
  coppice_stream_cancel(stream_);
  const coppice_event& end = next_of_kind(stream_, COPPICE_EVENT_END);
  EXPECT_EQ(end.size, sizeof end);
  EXPECT_EQ(end.reply->size, sizeof *end.reply);
  EXPECT_EQ(end.reply->finish_reason, COPPICE_FINISH_CANCELLED);
  EXPECT_THAT(end.reply->text.data, testing::StartsWith(first.text.data));
  EXPECT_EQ(&next_of_kind(stream_, COPPICE_EVENT_END), &end);
}

TEST_F(SdkTest, ADroppedStreamFreesItsSessionAtOnce) {
  start_in_c(R"({"ignore_eos": true})");
  for (int drops = 0; drops < 20; ++drops) {
    if (drops % 2 == 1) next_of_kind(stream_, COPPICE_EVENT_TEXT);
    coppice_stream_free(stream_);
    if (drops % 3 == 0) {
      ASSERT_EQ(coppice_session_reset(session_), COPPICE_OK);
    }
    ASSERT_EQ(coppice_session_send(session_, text("Hi"), text(R"({"ignore_eos": true})"), &stream_), COPPICE_OK);
  }
}

TEST_F(SdkTest, AWatcherIsWokenForEveryEvent) {
  start_in_c(R"({"ignore_eos": true, "max_tokens": 30})");
  int bell = -1;
  ASSERT_EQ(coppice_stream_watch(stream_, &bell), COPPICE_OK);
  const coppice_event* event = nullptr;
  while (event == nullptr || event->kind != COPPICE_EVENT_END) {
    if (event == nullptr) {
      ASSERT_GE(receive_from(bell), 0);
    }
    ASSERT_EQ(coppice_stream_next(stream_, 0, &event), COPPICE_OK);
  }
  EXPECT_EQ(event->reply->token_count, 30U);
  platform::close_socket(bell);
  EXPECT_EQ(coppice_stream_watch(stream_, &bell), COPPICE_INVALID_ARGUMENT);
  EXPECT_EQ(coppice_stream_answer(stream_, text("unasked")), COPPICE_INVALID_ARGUMENT);
}

TEST_F(SdkTest, RefusesEachNullPointer) {
  start_in_c(R"({"max_tokens": 1})");
  coppice_session* session = session_;
  coppice_stream* stream = stream_;
  const coppice_event* event = nullptr;
  char* json = nullptr;
  int descriptor = 0;
  const coppice_text hi = text("Hi");
  const coppice_text none = text(nullptr);
  for (const coppice_status status : {coppice_session_open(none, none, &session),
                                      coppice_session_open(hi, {nullptr, 2}, &session),
                                      coppice_session_open(hi, none, nullptr),
                                      coppice_session_load(nullptr, &stream),
                                      coppice_session_load(session_, nullptr),
                                      coppice_session_send(nullptr, hi, none, &stream),
                                      coppice_session_send(session_, none, none, &stream),
                                      coppice_session_send(session_, hi, none, nullptr),
                                      coppice_session_send_messages(session_, none, none, &stream),
                                      coppice_models_list(none, nullptr),
                                      coppice_models_pull(none, none, &stream),
                                      coppice_models_pull(hi, none, nullptr),
                                      coppice_models_remove(none, none),
                                      coppice_session_cancel(nullptr),
                                      coppice_session_reset(nullptr),
                                      coppice_session_messages(nullptr, &json),
                                      coppice_session_messages(session_, nullptr),
                                      coppice_session_close(nullptr),
                                      coppice_stream_next(nullptr, 0, &event),
                                      coppice_stream_next(stream_, 0, nullptr),
                                      coppice_stream_watch(nullptr, &descriptor),
                                      coppice_stream_watch(stream_, nullptr),
                                      coppice_stream_answer(nullptr, hi),
                                      coppice_stream_answer(stream_, none),
                                      coppice_stream_cancel(nullptr)}) {
    EXPECT_EQ(status, COPPICE_INVALID_ARGUMENT);
  }
  EXPECT_STREQ(coppice_last_error(), "the handle is a null pointer");
  EXPECT_TRUE(session == nullptr && stream == nullptr && descriptor == -1);
  coppice_session_free(nullptr);
  coppice_stream_free(nullptr);
  coppice_string_free(nullptr);
  coppice_model_list_free(nullptr);
  EXPECT_EQ(coppice_model_list_at(nullptr, 0), nullptr);
}

TEST(Sizes, AreReadAsPeopleWriteThem) {
  for (const char* size : {"1.5G", "1.5 GiB", " 1536mb ", "1610612736"}) EXPECT_EQ(parse_size(size, ""), 1536U << 20);
  for (const char* size : {"", "G", "1,5G", "-1G", "1 2G", "1.2.3G", "1e99", "0"})
    EXPECT_TRUE(is_refused(ErrorKind::kInvalidArgument, "must be a size", [&] { parse_size(size, ""); })) << size;
}

}  // namespace
}  // namespace v1
}  // namespace coppice
