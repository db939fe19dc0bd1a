#include "server/app/model_routes.h"

#include <algorithm>
#include <charconv>

#include "api/loading.h"
#include "base/error.h"
#include "server/app/recommendations.h"
#include "server/app/uploads.h"
#include "store/names.h"
#include "store/towers.h"

namespace coppice::server {
namespace {

// Whatever takes room in the store, by name.
Json stored_files(const StoreListing& listing) {
  Json files = Json::object();
  for (const UnusableModel& model : listing.unfinished)
    files[model.name] = {{"bytes", model.bytes}, {"note", "an unfinished download"}};
  for (const UnusableModel& model : listing.damaged) files[model.name] = {{"bytes", model.bytes}, {"note", "damaged"}};
  for (const InstalledModel& model : listing.models_and_drafters()) {
    const char* note = model.info.is_drafter              ? "a drafter"
                       : model.info.embedder              ? "for embeddings or reranking"
                       : model.info.chat_template.empty() ? "it has no chat template"
                                                          : "";
    files[model.name] = {{"bytes", model.bytes}, {"note", note}};
  }
  return files;
}

void check_pool_is_open(const Call& call) {
  if (!call.service.models.is_open())
    throw HttpError(403, "this server was started for one model, and installs and removes none");
}

void check_may_change_models(const Call& call, std::string_view action) {
  check_pool_is_open(call);
  call.guard.check_owner(call.exchange, action);
}

// What to give Store::resolve. A repo is written as an address, so that a folder of the same spelling is not taken for
// it.
std::string source_to_install(const Call& call, const JsonField& name, PullOptions& options) {
  const std::optional<SourceName> source = parse_hub_name(name.string());
  if (!source)
    name.expected("a name from the catalogue, or a repo on Hugging Face as owner/name or its page's address");
  options.quant = source->quant;
  if (source->entry == nullptr || source->quant) check_may_change_models(call, "install what is not in the catalogue");
  if (source->entry != nullptr) return source->entry->name;
  return "hf://" + source->location + (source->revision.empty() ? "" : "@" + source->revision);
}

// An upload is removed once it is installed, so its tower cannot wait until it is needed.
void keep_uploaded_tower(const Call& call, const InstalledModel& model, const ProgressCallback& on_progress) try {
  if (may_have_tower(model.info)) resolve_tower(model, "", on_progress);
} catch (const Error& error) {
  if (error.kind() == ErrorKind::kCancelled) throw;
  call.service.log(error.what());
}

void install_with_events(const Call& call, const std::string& source, PullOptions options, bool is_upload = false) {
  call.exchange.drop_body();
  call.memory.give_back(call.memory.taken());  // A download takes too long for others to wait.
  options.on_progress = [&](const StoreProgress& progress) {
    call.exchange.send_events(event_text("", {{"name", progress.name},
                                              {"done", progress.done_bytes},
                                              {"total", progress.total_bytes},
                                              {"waiting", progress.waiting}}));
    return !call.exchange.is_over();
  };
  try {
    const InstalledModel model = Store().resolve(source, options);
    if (is_upload) keep_uploaded_tower(call, model, options.on_progress);
    const auto resolve = [&](const std::string& drafter, std::optional<Encoding> quant) {
      options.quant = quant;
      return Store().resolve(drafter, options);
    };
    fetch_drafter(model, {.engine = {}, .resolve = resolve, .log = call.service.log});
    call.exchange.send_events(event_text("", {{"installed", model.name}}));
  } catch (const std::exception&) {
    call.exchange.send_events(event_text("", Failure::current().for_openai()));
    throw;
  }
}

}  // namespace

void describe_page_models(const Call& call) {
  ModelPool& pool = call.service.models;
  Json json = {{"preferred", pool.preferred()}, {"installed", Json::array()}};
  for (const ModelPool::Listed& model : pool.list()) {
    if (!model.can_chat) continue;
    json["installed"].push_back(
        {{"name", model.name}, {"random_weights", model.random_weights}, {"context", model.context.value_or(0)}});
  }
  if (pool.is_open()) {
    const Store store;
    const CatalogueView view(store, pool.memory());
    const Json catalogue = view.json();
    for (const Json& entry : catalogue["models"]) {
      if (entry["kind"] == "chat") json["catalogue"].push_back(entry);
    }
    json["recommended"] = recommend_models(view);
    json["stored"] = stored_files(store.list());
    Uploads(store).remove_abandoned();
  }
  call.exchange.send(json_response(json));
}

void install_model(const Call& call) {
  check_pool_is_open(call);
  const Json body = call.body();
  const JsonField upload = JsonField(body, "")["upload"];
  if (!upload.given()) {
    PullOptions options;
    const std::string source = source_to_install(call, JsonField(body, "")["model"], options);
    return install_with_events(call, source, options);
  }
  check_may_change_models(call, "upload a model");
  const Uploads uploads{Store()};
  const std::filesystem::path path = uploads.path_of(upload.string());
  if (!exists(path)) upload.invalid("nothing of that name has been uploaded");
  install_with_events(call, path.string(), {}, true);
  uploads.remove(upload.string());
}

void remove_model(const Call& call) {
  check_may_change_models(call, "remove a model");
  const Store store;
  if (!stored_files(store.list()).contains(call.rest))
    fail(ErrorKind::kNotFound, "no model named {:.300} is installed", call.rest);
  store.remove(call.rest);
  call.service.models.loaded();  // Unloads it.
  call.exchange.send(json_response(Json::object()));
}

void receive_upload(const Call& call) {
  check_may_change_models(call, "upload a model");
  uint64_t offset = 0;
  const auto [end, error] = std::from_chars(call.rest.data(), call.rest.data() + call.rest.size(), offset);
  if (error != std::errc() || *end != '/') fail(ErrorKind::kInvalidArgument, "an upload's path starts with its offset");
  Uploads(Store()).append(call.rest.substr(end + 1 - call.rest.data()), offset, call.exchange.body);
  call.exchange.send(json_response(Json::object()));
}

void remove_upload(const Call& call) {
  check_may_change_models(call, "upload a model");
  Uploads(Store()).remove(call.rest);
  call.exchange.send(json_response(Json::object()));
}

}  // namespace coppice::server
