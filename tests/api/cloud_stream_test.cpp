#include "api/cloud_stream.h"

#include <gmock/gmock.h>

#include "base/error.h"

namespace coppice {
namespace {

// All that the callbacks were told, in order.
std::string heard_in_pieces(std::string_view body, size_t piece_size) {
  std::string heard;
  ReplyControls controls;
  controls.on_thought = [&](std::string_view text) { heard += fmt::format("({})", text); };
  controls.on_text = [&](std::string_view text) { heard += text; };
  controls.on_call = [&](const CallPiece& piece) {
    heard += piece.id.empty() ? std::string(piece.arguments) : fmt::format(" {}:{}", piece.index, piece.name);
  };
  CloudStream stream("the service", controls);
  for (size_t at = 0; at < body.size(); at += piece_size) stream.push(body.substr(at, piece_size));
  stream.finish();
  return heard;
}

std::string heard_from(std::string_view body) {
  std::string whole = heard_in_pieces(body, body.size() + 1);
  EXPECT_EQ(heard_in_pieces(body, 1), whole);
  return whole;
}

std::string heard_from_calls(std::initializer_list<const char*> pieces) {
  std::string body;
  for (const char* piece : pieces)
    body += fmt::format("data: {{\"choices\":[{{\"delta\":{{\"tool_calls\":[{}]}}}}]}}\n\n", piece);
  return heard_from(body + "data: [DONE]\n\n");
}

TEST(CloudStream, ReadsEveryFraming) {
  const std::string hi = R"({"choices":[{"delta":{"content":"Hi"},"finish_reason":""}],"error":null})";
  const std::string end = R"({"choices":[{"delta":null,"finish_reason":"stop"}]})";
  EXPECT_EQ(heard_from("\xEF\xBB\xBF"
                       "data:" +
                       hi + "\r\n\r\n: ping\r\n\r\ndata: " + end),
            "Hi");
  EXPECT_EQ(heard_from("event: message\rid: 1\rdata: " + hi + "\r\rdata: [DONE]\r\r"), "Hi");
  EXPECT_EQ(heard_from("data: " + hi + "\ndata: " + hi + "\ndata: " + end + "\n"), "HiHi");
  EXPECT_EQ(heard_from("data: {\"choices\":[\ndata: {\"delta\":{\"content\":\"Hi\"}}]}\n\ndata: [DONE]\n\n"), "Hi");
  EXPECT_EQ(heard_from("\n{\"choices\": [{\n\"message\": {\"content\": \"Hi\"}, \"finish_reason\": \"stop\"}]}\n"),
            "Hi");
}

TEST(CloudStream, ReadsEveryFormOfThought) {
  for (const char* delta : {R"("reasoning_content":"Hm","content":"Hi")", R"("reasoning":"Hm","content":"Hi")",
                            R"("reasoning_content":"Hm","reasoning":"Hm","content":"Hi")",
                            R"("content":[{"type":"thinking","thinking":[{"type":"text","text":"Hm"}]},"Hi"])"}) {
    EXPECT_EQ(heard_from(fmt::format(R"(data: {{"choices":[{{"delta":{{{}}},"finish_reason":"stop"}}]}})", delta)),
              "(Hm)Hi");
  }
}

TEST(CloudStream, TellsCallsApartHoweverTheyAreNumbered) {
  constexpr const char* kBoth = R"( 0:f{"a":1} 1:f{})";
  // No index.
  EXPECT_EQ(heard_from_calls({R"({"id":"x","function":{"name":"f","arguments":"{\"a\""}})",
                              R"({"function":{"arguments":":1}"}})", R"({"id":"y","function":{"name":"f"}})"}),
            kBoth);
  // One index for all, and arguments as an object.
  EXPECT_EQ(heard_from_calls({R"({"index":0,"id":"x","function":{"name":"f","arguments":{"a":1}}})",
                              R"({"index":0,"id":"y","function":{"name":"f","arguments":"{}"}})"}),
            kBoth);
  // Counted from 1, interleaved, with the id and the name repeated or empty.
  EXPECT_EQ(heard_from_calls({R"({"index":1,"id":"x","function":{"name":"f","arguments":"{\"a\""}})",
                              R"({"index":2,"id":"y","function":{"name":"f","arguments":"{"}})",
                              R"({"index":1,"id":"x","function":{"name":"f","arguments":":1}"}})",
                              R"({"index":2,"id":"","function":{"name":"","arguments":"}"}})"}),
            kBoth);
  // The name after the id, and a new id on each piece.
  EXPECT_EQ(heard_from_calls({R"({"index":0,"id":"x"})", R"({"index":0,"function":{"name":"f"}})",
                              R"({"index":0,"id":"z","function":{"arguments":"{\"a\":1}"}})",
                              R"({"index":1,"function":{"name":"f"}})"}),
            kBoth);
}

TEST(CloudStream, ReportsWhatWentWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "before the reply was complete"},
      {R"(data: {"choices":[{"delta":{"content":"Hi"}}]})", "before the reply was complete"},
      {R"(data: {"choices":[{"finish_reason":"error"}]})", "broke off"},
      {R"(data: {"choices":[{"delta":{"content":5}}]})", "choices[0].delta.content"},
      {R"(data: {"choices":)", "not valid JSON"},
      {R"(data: {"error":"no room"})", "no room"},
      {"event: error\ndata: {\"message\":\"no room\"}\n\n", "no room"},
  };
  for (const auto& [body, words] : cases) {
    try {
      heard_from(body);
      ADD_FAILURE() << body;
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::kNetwork);
      EXPECT_THAT(error.what(), ::testing::HasSubstr(words));
    }
  }
}

}  // namespace
}  // namespace coppice
