#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>

#include "base/finally.h"
#include "base/platform.h"

namespace coppice::platform {
namespace {

void copy_endpoint(const sockaddr_storage& from, __be16& port, __be32 (&address)[4]) {
  if (from.ss_family == AF_INET) {
    const auto& v4 = reinterpret_cast<const sockaddr_in&>(from);
    port = v4.sin_port;
    address[0] = v4.sin_addr.s_addr;
  } else {
    const auto& v6 = reinterpret_cast<const sockaddr_in6&>(from);
    port = v6.sin6_port;
    std::memcpy(address, &v6.sin6_addr, sizeof address);
  }
}

}  // namespace

// Asks the kernel, as `ss` does, for the socket whose two ends are the reverse of ours.
bool is_own_users_connection(int socket) {
  sockaddr_storage ours{};
  sockaddr_storage theirs{};
  socklen_t size = sizeof ours;
  if (::getsockname(socket, reinterpret_cast<sockaddr*>(&ours), &size) != 0) return false;
  if (::getpeername(socket, reinterpret_cast<sockaddr*>(&theirs), &size) != 0) return false;

  struct {
    nlmsghdr head;
    inet_diag_req_v2 body;
  } question{};
  question.head.nlmsg_len = sizeof question;
  question.head.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  question.head.nlmsg_flags = NLM_F_REQUEST;
  question.body.sdiag_family = ours.ss_family;
  question.body.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& id = question.body.id;
  copy_endpoint(theirs, id.idiag_sport, id.idiag_src);
  copy_endpoint(ours, id.idiag_dport, id.idiag_dst);
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  const int kernel = ::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  if (kernel < 0) return false;
  const Finally close_it([&] { ::close(kernel); });
  struct {
    nlmsghdr head;
    inet_diag_msg body;
  } answer{};
  if (::send(kernel, &question, sizeof question, 0) < 0) return false;
  if (::recv(kernel, &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer) return false;
  // For a client on another machine, the kernel may answer with a listener that has the same port. A socket that its
  // process has closed has no inode, and is reported as root's.
  return answer.head.nlmsg_type == SOCK_DIAG_BY_FAMILY && answer.body.idiag_state != TCP_LISTEN &&
         answer.body.idiag_inode != 0 && answer.body.idiag_uid == ::geteuid();
}

}  // namespace coppice::platform
