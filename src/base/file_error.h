#pragma once

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "base/error.h"

namespace coppice {

[[noreturn]] inline void fail_to(const char* action, const std::filesystem::path& path,
                                 std::error_code code = {errno, std::generic_category()}) {
  fail(code == std::errc::no_such_file_or_directory ? ErrorKind::kNotFound : ErrorKind::kIo, "cannot {} {}: {}", action,
       path.string(), code.message());
}

}  // namespace coppice
