#pragma once

namespace coppice::server {

constexpr const char* kBuildName = "coppice-" COPPICE_VERSION;

}  // namespace coppice::server
