#pragma once

#include <memory>

#include "text/grammar/reply_grammar.h"
#include "text/grammar/vocabulary.h"

namespace coppice::grammar {

// Whether the request limits its reply in any way.
bool needs_constraint(const ChatRequest& request);
// About the most memory that its constraint takes: 0 if it needs none.
size_t constraint_bytes(const ChatRequest& request);

// The constraint for one reply, with its first mask ready. The vocabulary must outlive it. Throws kInvalidArgument if
// the request's schema or grammar cannot be used.
std::unique_ptr<TokenConstraint> constrain_reply(const Vocabulary& vocabulary, const ReplyRules& rules);

}  // namespace coppice::grammar
