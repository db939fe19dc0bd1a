#pragma once

#include "text/json_field.h"
#include "text/tokenizer.h"

namespace coppice::server {

// Answers the body of a request to /tokenize as llama-server does.
Json answer_tokenize(const JsonField& body, const Tokenizer& tokenizer);

}  // namespace coppice::server
