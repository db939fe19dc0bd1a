#pragma once

#include <string>
#include <vector>

#include "api/chat_model.h"
#include "cli/options.h"
#include "text/chat_request.h"

namespace coppice::cli {

struct SuitePrompt {
  std::string origin;  // The file and line.
  std::string task;
  std::string id;
  ChatRequest request;
};

// Reads JSON lines of {task, id, messages}. Only messages is required.
std::vector<SuitePrompt> read_prompt_suite(const std::string& path);

// Answers each prompt with nothing remembered from the others: greedily, and in at most 256 tokens, unless `options`
// says otherwise. Returns {prompts, tasks, geomean_tok_s}.
Json run_prompt_suite(ChatModel& model, const std::vector<SuitePrompt>& prompts, const Options& options);

}  // namespace coppice::cli
