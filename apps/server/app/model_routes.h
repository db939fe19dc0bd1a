#pragma once

#include "server/service.h"

// The routes of the page's dialog of models. Anyone who may use the server may install from the catalogue. All other
// changes are for its owner, and none opens a path that a request names.
namespace coppice::server {

void describe_page_models(const Call& call);
// The body has "model", a catalogue name or a hub repo, or "upload", a folder or a GGUF file among the uploads. Leaving
// the page stops a download, and asking again resumes it.
void install_model(const Call& call);
void remove_model(const Call& call);
// The rest of its path is "OFFSET/NAME".
void receive_upload(const Call& call);
void remove_upload(const Call& call);

}  // namespace coppice::server
