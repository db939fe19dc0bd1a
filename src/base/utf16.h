#pragma once

#include <string_view>

#include "base/error.h"

namespace coppice {

// PowerShell and Notepad save it with a byte order mark. Without one, it shows as a zero beside each Latin letter.
inline void refuse_utf16(std::string_view bytes, std::string_view origin) {
  const bool has_mark = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  if (has_mark || (bytes.size() >= 2 && (bytes[0] == 0) != (bytes[1] == 0))) {
    fail(ErrorKind::kInvalidArgument, "{} is UTF-16, as PowerShell writes by default: save it as UTF-8", origin);
  }
}

}  // namespace coppice
