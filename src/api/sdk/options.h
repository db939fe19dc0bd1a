#pragma once

#include <filesystem>

#include "api/loading.h"

// Reads the JSON objects of options that the C interface takes. A null stands for an option's default. Whatever is
// wrong, an unknown name too, is thrown with the option's name.
namespace coppice::sdk {

struct ModelChoice {
  std::string model;
  std::filesystem::path home;
  LoadOptions loading;  // Without its callbacks.
  std::string key;      // Alike for choices that can share a loaded model.
};

struct SessionOptions {
  ModelChoice choice;
  Json messages = Json::array();
  Json turn_defaults = Json::object();
};

struct TurnOptions {
  ChatRequest request;  // Without messages.
  int max_tool_rounds = 8;
  Json pictures = Json::array();  // Their parts, for the turn's last message.
};

struct EmbedRequest {
  Json query;  // Null unless the texts are to be reranked.
  Json texts;
  Json options;
};

// Of listing, pulling or removing.
struct StoreOptions {
  std::filesystem::path home;
  PullOptions pull;  // Without its callback.
};

StoreOptions read_store_options(std::string_view json);
StoreOptions read_pull_options(std::string_view json);
// Normalises a JSON list of messages.
Json read_messages(std::string_view json);
SessionOptions read_session_options(std::string_view model, std::string_view json);
EmbedRequest read_embed_request(std::optional<std::string_view> query, std::string_view texts,
                                std::string_view options);
TurnOptions read_turn_options(const Json& defaults, std::string_view json);

}  // namespace coppice::sdk
