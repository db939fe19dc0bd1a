#pragma once

#ifdef _WIN32
#include <winsock2.h>
#else
#include <sys/select.h>
#include <sys/socket.h>
#endif

#include <array>

namespace coppice {

// Waits up to a minute for a socket, and takes what it has. 0 at its end, and negative if nothing came.
inline int receive_from(int socket) {
  fd_set watched;
  FD_ZERO(&watched);
  FD_SET(socket, &watched);
  timeval patience{60, 0};
  std::array<char, 64> bytes{};
  if (::select(socket + 1, &watched, nullptr, nullptr, &patience) != 1) return -1;
  return static_cast<int>(::recv(socket, bytes.data(), bytes.size(), 0));
}

}  // namespace coppice
