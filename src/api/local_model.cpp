#include "api/local_model.h"

#include "api/chat_truncation.h"
#include "api/prompt_scores.h"
#include "base/error.h"
#include "text/chat_messages.h"
#include "text/chat_pictures.h"
#include "text/grammar/reply_constraint.h"
#include "text/harmony.h"
#include "text/raw_prompt.h"
#include "text/reply_text.h"
#include "text/schema/schema_check.h"
#include "text/tools/call_history.h"

namespace coppice {
namespace {

bool thinking_is_off(const ChatRequest& chat) {
  return chat.continues_reply || chat.template_variables.value("enable_thinking", Json()) == false;
}

// A template for channels has no switch, so thinking is turned off by the header that follows its prompt.
ThoughtState start_on_channels(const ChatRequest& chat) {
  if (!thinking_is_off(chat)) return ThoughtState::kUndecided;
  return chat.continues_reply || chat.tools.is_null() ? ThoughtState::kInAnswer : ThoughtState::kClosed;
}

Request settings_of(const ChatRequest& chat) {
  Request request;
  request.sampling = chat.sampling;
  for (const auto& [token, bias] : chat.logit_bias) request.logit_bias.push_back({token, bias});
  request.seed = chat.seed;
  request.max_tokens = chat.max_tokens;
  request.stop = chat.stop;
  request.stop_ids = chat.stop_ids;
  request.ignore_stop_ids = chat.ignore_eos;
  request.logprobs = chat.logprobs;
  request.saved_chat = chat.saved_chat;
  return request;
}

// A grammar enforces most keywords, but not all, and a stop string can cut an answer short.
void check_against_schemas(const ChatRequest& chat, const ToolSet& tools, const ChatTurn& turn) {
  for (const ToolCall& call : turn.calls) {
    const std::optional<size_t> tool = tools.find(call.name);
    if (!call.complete || !tool || !tools.is_strict(*tool)) continue;
    check_value(fmt::format("the model's call to {}", call.name), call.arguments, tools.parameters(*tool));
  }
  const bool is_answer = turn.calls.empty() && !turn.reply.ended_in_thought;
  if (chat.schema.is_null() || !is_answer || turn.reply.finish_reason != FinishReason::kStop) return;
  const std::string begun = chat.continues_reply ? chat.messages.back()["content"].get<std::string>() : "";
  check_value("the model's answer", begun + turn.reply.text, chat.schema);
}

}  // namespace

bool template_has_thoughts(const ModelInfo& info) {
  return harmony::is_used_by(info.chat_template) ||
         info.chat_template.find(info.conventions.thought_close) != std::string::npos;
}

LocalModel::LocalModel(const std::filesystem::path& model, const EngineOptions& options) : engine_(model, options) {
  const ModelInfo& info = engine_.info();
  const Tokenizer& tokenizer = engine_.tokenizer();
  const TextConventions& family = info.conventions;
  if (harmony::is_used_by(info.chat_template)) {
    markers_.channels = true;
  } else if (template_has_thoughts(info) || tokenizer.find(family.thought_close)) {
    markers_ = {family.thought_open, family.thought_close};
  }
  syntax_ =
      find_tool_syntax(info.chat_template, [&](std::string_view piece) { return tokenizer.find(piece).has_value(); });
  for (const std::string& marker : syntax_.markup()) {
    const auto token = tokenizer.find(marker);
    if (token && *token < info.spec.vocab) markup_tokens_.push_back(*token);
  }
}

LocalModel::LocalModel(const InstalledModel& model, const EngineOptions& options) : LocalModel(model.path, options) {
  towers_ = std::make_unique<TowerLoader>(model, options, engine_.has_room_for_page_cache());
}

void LocalModel::fetch_tower(const ChatRequest& request, const ProgressCallback& on_progress) {
  if (!towers_ || !has_pictures(request.messages)) return;
  const bool is_needed = has_new_picture(request.messages);
  try {
    towers_->get(is_needed, on_progress);
  } catch (const Error& error) {
    if (is_needed || error.kind() == ErrorKind::kCancelled) throw;
  }
}

const LocalModel::ChatFormat& LocalModel::chat_format() const {
  std::call_once(chat_format_made_, [&] {
    const ModelInfo& info = engine_.info();
    try {
      check_writes_text(info);
      if (info.chat_template.empty()) {
        fail(ErrorKind::kUnsupported, "{} has no chat template, so it can only continue raw text", info.source);
      }
      chat_format_.has_thinking_switch =
          chat_format_.chat_template.emplace(info.chat_template, info.special_tokens).has_thinking_switch();
    } catch (const Error&) {
      chat_format_.failure = std::current_exception();
    }
  });
  return chat_format_;
}

void LocalModel::check_can_chat() const {
  if (chat_format().failure) std::rethrow_exception(chat_format().failure);
}

ChatPrompt LocalModel::render(const ChatRequest& chat) const {
  check_can_chat();
  const ChatTemplate& chat_template = *chat_format().chat_template;
  Json messages = chat.messages;
  std::string begun;
  if (chat.continues_reply) {
    begun = messages.back()["content"].get<std::string>();
    messages.erase(messages.size() - 1);
  }
  if (chat.verbosity == "low") add_instruction(messages, "Keep your answers short.");
  if (chat.verbosity == "high") add_instruction(messages, "Give full and detailed answers.");
  if (markers_.channels && !chat.schema.is_null()) add_instruction(messages, harmony::response_format(chat.schema));
  Json variables = chat.template_variables;
  if (chat.continues_reply) variables["enable_thinking"] = false;
  ChatPrompt whole(std::move(messages), towers_.get(), [&](const Json& plain, std::string_view picture_stand_in) {
    const auto apply = [&](const Json& given) {
      return chat_template.render(given, chat.tools, variables, true, picture_stand_in);
    };
    return markers_.channels               ? harmony::render_as_text(plain, apply)
           : chat_template.renders_calls() ? apply(plain)
                                           : render_with_calls(plain, syntax_, apply);
  });
  PromptText& prompt = whole.text();
  if (markers_.channels) prompt.text += harmony::opening_for(start_on_channels(chat));
  if (thinking_is_off(chat) && thought_state_after(prompt, markers_) == ThoughtState::kOpen)
    prompt.text += markers_.close;
  if (!begun.empty()) prompt.literal_ranges.emplace_back(prompt.text.size(), prompt.text.size() + begun.size());
  prompt.text += begun;
  return whole;
}

std::string LocalModel::prompt_text(const ChatRequest& request) {
  return without_start_token(engine_.tokenizer(), render(request).text().text);
}

int LocalModel::count_tokens(const ChatRequest& request) {
  if (request.may_truncate) return count_tokens(truncated_to_fit(request, *this, engine_.context()));
  const Tokenizer& tokenizer = engine_.tokenizer();
  return request.prompt.is_null() ? render(request).count_tokens(tokenizer)
                                  : static_cast<int>(encode_raw_prompt(tokenizer, request.prompt).size());
}

void LocalModel::set_prompt(const ChatRequest& chat, ChatPrompt& prompt, bool may_continue, Request& request) const {
  const bool off = thinking_is_off(chat);
  const ThoughtState start = markers_.channels ? start_on_channels(chat) : thought_state_after(prompt.text(), markers_);
  prompt.fill(engine_.tokenizer(), may_continue, request);
  request.thinking.markers = markers_;
  request.thinking.start = start;
  request.thinking.expected =
      start == ThoughtState::kOpen || (start == ThoughtState::kUndecided && has_thinking_switch() && !off);
  request.thinking.forbidden = off && start == ThoughtState::kUndecided && !has_thinking_switch();
}

void LocalModel::constrain(const ChatRequest& chat, const ToolSet* tools, Request& request) {
  for (const TokenId token : engine_.info().suppressed_ids) request.logit_bias.push_back({token, -INFINITY});
  if (tools != nullptr) {
    request.markup = syntax_.markup();
    request.calls = call_markers(syntax_, *tools);
  } else if (chat.forbids_calls || !chat.schema.is_null() || !chat.grammar.empty()) {
    for (const TokenId token : markup_tokens_) request.logit_bias.push_back({token, -INFINITY});
  }
  // Left to itself, a model with channels may call a tool that it was not given, and so never answer.
  const bool on_channels = request.thinking.markers.channels;
  if (!on_channels && !grammar::needs_constraint(chat)) return;
  std::call_once(vocabulary_made_, [&] {
    const Tokenizer& tokenizer = engine_.tokenizer();
    const std::vector<std::string> markup = syntax_.markup();
    std::vector<std::string> pieces(engine_.vocab());
    for (TokenId token = 0; token < std::ssize(pieces); ++token) {
      const std::string_view piece = tokenizer.piece(token);
      if (!is_shown(tokenizer, token, markers_, markup) && !(markers_.channels && harmony::is_control(piece))) continue;
      pieces[token] = markers_.channels ? grammar::harmony_grammar_piece(piece) : std::string(piece);
    }
    vocabulary_.emplace(std::vector<std::string_view>(pieces.begin(), pieces.end()), engine_.info().stop_ids);
  });
  const bool is_closed = !on_channels && (thinking_is_off(chat) || !chat.prompt.is_null());
  const ThoughtState thought = is_closed ? ThoughtState::kClosed : request.thinking.start;
  request.constraint =
      grammar::constrain_reply(*vocabulary_, {chat, tools, syntax_, request.thinking.markers, thought});
}

ChatTurn LocalModel::generate(const ChatRequest& chat, Request request, const ReplyControls& controls) {
  const ToolSet tools(chat.tools);
  constrain(chat, chat.tools.is_null() ? nullptr : &tools, request);
  request.callbacks = static_cast<const ReplyCallbacks&>(controls);
  ChatTurn turn;
  if (chat.tools.is_null()) {
    turn.reply = engine_.generate(request);
  } else {
    std::string thought;
    std::string text;
    const auto keeping = [](std::string& kept, const std::function<void(std::string_view)>& callback) {
      return [&kept, &callback](std::string_view piece) {
        kept += piece;
        if (callback) callback(piece);
      };
    };
    CallSplitter splitter(syntax_, tools,
                          {keeping(thought, controls.on_thought), keeping(text, controls.on_text),
                           controls.on_call ? controls.on_call : [](const CallPiece& /*piece*/) {}});
    request.callbacks.on_thought = [&](std::string_view piece) { splitter.push_thought(piece); };
    request.callbacks.on_text = [&](std::string_view piece) { splitter.push_answer(piece); };
    turn.reply = engine_.generate(request);
    splitter.finish(turn.reply.ended_in_thought, turn.reply.finish_reason != FinishReason::kStop);
    turn.reply.thought = std::move(thought);
    turn.reply.text = std::move(text);
    turn.calls = splitter.calls();
    turn.reply.ended_in_thought = turn.reply.ended_in_thought && turn.calls.empty();
  }
  check_against_schemas(chat, tools, turn);
  turn.prompt_tokens = static_cast<int>(request.prompt.size());
  turn.reply_tokens = static_cast<int>(turn.reply.tokens.size());
  turn.prompt = std::move(request.prompt);
  return turn;
}

// The engine reads a prompt only on its way to a token, so one is made and dropped.
ChatTurn LocalModel::cache_prompt(ChatRequest request, ReplyControls controls) {
  request.max_tokens = 1;
  controls.on_token = nullptr;
  controls.on_text = controls.on_thought = nullptr;
  controls.on_call = nullptr;
  ChatTurn made = answer(request, controls);
  ChatTurn turn;
  turn.prompt = std::move(made.prompt);
  turn.prompt_tokens = made.prompt_tokens;
  turn.reply.cached_tokens = made.reply.cached_tokens;
  turn.reply.prefill_seconds = made.reply.prefill_seconds;
  turn.reply.finish_reason = made.reply_tokens == 0 ? FinishReason::kCancelled : FinishReason::kLength;
  return turn;
}

ChatTurn LocalModel::continue_raw(const ChatRequest& request, ReplyControls controls) {
  Request settings = settings_of(request);
  settings.prompt = encode_raw_prompt(engine_.tokenizer(), request.prompt);
  if (controls.may_continue) settings.checkpoints = {static_cast<int>(settings.prompt.size()) - 1};
  if (request.scores_prompt && controls.on_prompt_token) {
    settings.callbacks.cancelled = controls.cancelled;
    controls.on_accepted = [&controls, scores = score_prompt(engine_, settings),
                            accepted = controls.on_accepted](int size) {
      if (accepted) accepted(size);
      for (const ReplyToken& token : scores) controls.on_prompt_token(token);
    };
  }
  return generate(request, std::move(settings), controls);
}

// A model whose template cannot turn thinking off is given an empty thought, but only once it is clear that it would
// think: some templates serve a thinking model and its plain twin, which has never seen one.
ChatTurn LocalModel::answer(const ChatRequest& request, const ReplyControls& controls) {
  if (request.may_truncate) return answer(truncated_to_fit(request, *this, engine_.context()), controls);
  if (request.max_tokens == 0) return cache_prompt(request, controls);
  if (!request.prompt.is_null()) return continue_raw(request, controls);
  Request settings = settings_of(request);
  ChatPrompt prompt = render(request);
  set_prompt(request, prompt, controls.may_continue, settings);
  ChatTurn turn = generate(request, settings, controls);
  if (turn.reply.warning.empty()) turn.reply.warning = prompt.warning();
  if (!settings.thinking.forbidden || !turn.reply.ended_in_thought) return turn;
  prompt.text().text += markers_.open + markers_.close;
  set_prompt(request, prompt, false, settings);
  ReplyControls again = controls;
  again.on_accepted = nullptr;
  return generate(request, std::move(settings), again);
}

}  // namespace coppice
