#include <libproc.h>
#include <netinet/in.h>
#include <sys/proc_info.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/platform.h"

namespace coppice::platform {
namespace {

// An IPv4 address is held as IPv6 maps it.
struct Endpoint {
  in6_addr address{};
  in_port_t port = 0;

  bool operator==(const Endpoint& other) const {
    return port == other.port && std::memcmp(&address, &other.address, sizeof address) == 0;
  }
};

Endpoint mapped_endpoint(in_addr address, in_port_t port) {
  Endpoint endpoint{{}, port};
  endpoint.address.s6_addr[10] = endpoint.address.s6_addr[11] = 0xFF;
  std::memcpy(&endpoint.address.s6_addr[12], &address, sizeof address);
  return endpoint;
}

Endpoint endpoint_of(const sockaddr_storage& given) {
  const auto& v4 = reinterpret_cast<const sockaddr_in&>(given);
  const auto& v6 = reinterpret_cast<const sockaddr_in6&>(given);
  return given.ss_family == AF_INET ? mapped_endpoint(v4.sin_addr, v4.sin_port) : Endpoint{v6.sin6_addr, v6.sin6_port};
}

// Calls `list(buffer, bytes)` for the size, and again with room for what may have been added since.
template <class Item, class List>
std::vector<Item> read_list(const List& list) {
  std::vector<Item> items(std::max(list(nullptr, 0), 0) / sizeof(Item) + 64);
  items.resize(std::max(list(items.data(), static_cast<int>(items.size() * sizeof(Item))), 0) / sizeof(Item));
  return items;
}

bool has_connection(pid_t process, const Endpoint& local, const Endpoint& foreign) {
  const auto files = read_list<proc_fdinfo>(
      [&](void* buffer, int bytes) { return ::proc_pidinfo(process, PROC_PIDLISTFDS, 0, buffer, bytes); });
  return std::ranges::any_of(files, [&](const proc_fdinfo& file) {
    socket_fdinfo info{};
    if (file.proc_fdtype != PROX_FDTYPE_SOCKET) return false;
    if (::proc_pidfdinfo(process, file.proc_fd, PROC_PIDFDSOCKETINFO, &info, sizeof info) != sizeof info) return false;
    if (info.psi.soi_kind != SOCKINFO_TCP) return false;
    const in_sockinfo& ends = info.psi.soi_proto.pri_tcp.tcpsi_ini;
    const auto endpoint = [&](const auto& address, int given_port) {
      const auto port = static_cast<in_port_t>(given_port);
      return (ends.insi_vflag & INI_IPV4) != 0 ? mapped_endpoint(address.ina_46.i46a_addr4, port)
                                               : Endpoint{address.ina_6, port};
    };
    return endpoint(ends.insi_laddr, ends.insi_lport) == local && endpoint(ends.insi_faddr, ends.insi_fport) == foreign;
  });
}

}  // namespace

// Looks through this user's processes, as `lsof` does, for the socket whose two ends are the reverse of ours.
bool is_own_users_connection(int socket) {
  sockaddr_storage ours{};
  sockaddr_storage theirs{};
  socklen_t size = sizeof ours;
  if (::getsockname(socket, reinterpret_cast<sockaddr*>(&ours), &size) != 0) return false;
  if (::getpeername(socket, reinterpret_cast<sockaddr*>(&theirs), &size) != 0) return false;
  const auto processes = read_list<pid_t>(
      [](void* buffer, int bytes) { return ::proc_listpids(PROC_UID_ONLY, ::geteuid(), buffer, bytes); });
  return std::ranges::any_of(
      processes, [&](pid_t process) { return has_connection(process, endpoint_of(theirs), endpoint_of(ours)); });
}

}  // namespace coppice::platform
