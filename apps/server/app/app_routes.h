#pragma once

#include <span>

#include "server/service.h"

namespace coppice::server {

// The chat page, and what it needs beside Chat Completions. These routes are no API: they change with the page.
std::span<const Route> app_routes();

}  // namespace coppice::server
