#include <algorithm>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/finally.h"
#include "base/platform.h"
#include "base/windows/win32.h"
// It needs winsock2.h.
#include <ws2tcpip.h>
// And this needs that.
#include <iphlpapi.h>

namespace coppice::platform {
namespace {

struct Endpoint {
  std::array<UCHAR, 16> address{};  // One of IPv4 has only the first four bytes.
  USHORT port = 0;
  bool is_v6 = false;

  bool operator==(const Endpoint&) const = default;
};

Endpoint endpoint(const void* address, bool is_v6, DWORD port) {
  constexpr std::array<UCHAR, 12> kMappedV4 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF};
  const auto* bytes = static_cast<const UCHAR*>(address);
  const bool is_mapped = is_v6 && std::equal(kMappedV4.begin(), kMappedV4.end(), bytes);
  Endpoint made{{}, static_cast<USHORT>(port), is_v6 && !is_mapped};
  std::memcpy(made.address.data(), bytes + (is_mapped ? kMappedV4.size() : 0), made.is_v6 ? 16 : 4);
  return made;
}

// `ask` is getsockname or getpeername.
Endpoint endpoint_of(SOCKET socket, decltype(&::getsockname) ask) {
  SOCKADDR_INET any{};
  int size = sizeof any;
  if (ask(socket, reinterpret_cast<sockaddr*>(&any), &size) != 0) return {};
  return any.si_family == AF_INET6 ? endpoint(&any.Ipv6.sin6_addr, true, any.Ipv6.sin6_port)
                                   : endpoint(&any.Ipv4.sin_addr, false, any.Ipv4.sin_port);
}

std::pair<Endpoint, Endpoint> ends_of(const MIB_TCPROW_OWNER_PID& row) {
  return {endpoint(&row.dwLocalAddr, false, row.dwLocalPort), endpoint(&row.dwRemoteAddr, false, row.dwRemotePort)};
}

std::pair<Endpoint, Endpoint> ends_of(const MIB_TCP6ROW_OWNER_PID& row) {
  return {endpoint(row.ucLocalAddr, true, row.dwLocalPort), endpoint(row.ucRemoteAddr, true, row.dwRemotePort)};
}

// The process with a connection between those ends, or 0.
template <class Table>
DWORD owner_in(ULONG family, const std::pair<Endpoint, Endpoint>& ends) {
  std::vector<DWORD> words;
  DWORD status = ERROR_INSUFFICIENT_BUFFER;
  for (DWORD size = sizeof(Table); status == ERROR_INSUFFICIENT_BUFFER;) {
    words.resize(size / sizeof(DWORD) + 1);
    status = ::GetExtendedTcpTable(words.data(), &size, FALSE, family, TCP_TABLE_OWNER_PID_ALL, 0);
  }
  if (status != NO_ERROR) return 0;
  const auto* table = reinterpret_cast<const Table*>(words.data());
  for (const auto& row : std::span(&table->table[0], table->dwNumEntries)) {
    if (ends_of(row) == ends) return row.dwOwningPid;
  }
  return 0;
}

SOCKET new_socket() {
  return ::WSASocketW(AF_INET, SOCK_STREAM, 0, nullptr, 0, WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
}

}  // namespace

const bool kListenerReusesAddress = false;

// Looks for the connection whose two ends are the reverse of ours.
bool is_own_users_connection(int socket) {
  const std::pair theirs{endpoint_of(socket, ::getpeername), endpoint_of(socket, ::getsockname)};
  if (theirs.first.port == 0) return false;
  DWORD owner = owner_in<MIB_TCPTABLE_OWNER_PID>(AF_INET, theirs);
  if (owner == 0) owner = owner_in<MIB_TCP6TABLE_OWNER_PID>(AF_INET6, theirs);
  const win32::OwnedHandle process(::OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, FALSE, owner));
  const std::wstring user = process ? win32::user_of(process.get()) : L"";
  return !user.empty() && user == win32::user_of(::GetCurrentProcess());
}

// Windows has no pairs, so they meet over loopback. A socket's handle fits 32 bits.
std::array<int, 2> socket_pair() {
  WSADATA version;
  ::WSAStartup(MAKEWORD(2, 2), &version);
  const SOCKET listener = new_socket();
  std::array<SOCKET, 2> ends = {new_socket(), INVALID_SOCKET};
  const Finally close_rest([&] {
    for (const SOCKET socket : {listener, ends[0], ends[1]}) ::closesocket(socket);
  });
  sockaddr_in loopback{};
  loopback.sin_family = AF_INET;
  loopback.sin_addr.s_addr = ::htonl(INADDR_LOOPBACK);
  auto* address = reinterpret_cast<sockaddr*>(&loopback);
  int size = sizeof loopback;
  if (::bind(listener, address, size) == 0 && ::listen(listener, 1) == 0 &&
      ::getsockname(listener, address, &size) == 0 && ::connect(ends[0], address, size) == 0) {
    ends[1] = ::accept(listener, nullptr, nullptr);
  }
  if (ends[1] == INVALID_SOCKET) fail(ErrorKind::kIo, "cannot make a socket: {}", win32::last_error().message());
  if (endpoint_of(ends[1], ::getpeername) != endpoint_of(ends[0], ::getsockname))
    fail(ErrorKind::kIo, "cannot make a socket: another program connected to it");
  for (const SOCKET end : ends) {
    u_long on = 1;
    ::ioctlsocket(end, FIONBIO, &on);
    ::setsockopt(end, IPPROTO_TCP, TCP_NODELAY, reinterpret_cast<const char*>(&on), sizeof on);
  }
  return {static_cast<int>(std::exchange(ends[0], INVALID_SOCKET)),
          static_cast<int>(std::exchange(ends[1], INVALID_SOCKET))};
}

void send_byte(int socket) { ::send(socket, "!", 1, 0); }
void close_socket(int socket) { ::closesocket(socket); }

}  // namespace coppice::platform
