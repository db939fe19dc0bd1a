#pragma once

#include <string_view>

#include "server/http/exchange.h"

namespace coppice::server {

// One of the chat page's files, which are part of the program. Throws a 404 for any other name.
Response page_file(std::string_view name);

}  // namespace coppice::server
