// The only file that includes Boost, which is slow to compile.

#include "server/http/listener.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <future>
#include <list>

#include "base/error.h"
#include "base/lower_case.h"
#include "base/platform.h"
#include "base/system.h"
#include "base/thread.h"
#include "server/http/memory_queue.h"

namespace coppice::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr std::chrono::seconds kLinger(2);  // For a refused client to stop sending and read why.
constexpr std::chrono::milliseconds kAcceptPause(100);
constexpr size_t kSmallBodyBytes = 8 << 10;  // Up to this, a body needs no room of its own.
constexpr size_t kReadBytes = 64 << 10;
constexpr double kStallSeconds = 5;  // For the next kReadBytes of a body whose room others are waiting for.

std::string head_text(int status, const Headers& headers) {
  std::string text =
      fmt::format("HTTP/1.1 {} {}\r\n", status, std::string(http::obsolete_reason(http::int_to_status(status))));
  for (const auto& [name, value] : headers) text += fmt::format("{}: {}\r\n", name, value);
  return text + "\r\n";
}

}  // namespace

struct Listener::Parts {
  explicit Parts(uint64_t body_memory) : bodies(body_memory) {}

  void accept();
  void refuse_stalled_uploads();
  void stop();
  uint64_t max_body_bytes() const { return std::min<uint64_t>(kMaxBodyBytes, bodies.capacity()); }

  MemoryQueue bodies;
  asio::io_context io{1};
  tcp::acceptor acceptor{io};
  asio::signal_set signals{io};
  asio::steady_timer pause{io};
  std::chrono::seconds patience{};
  Handler* handler = nullptr;
  std::list<std::shared_ptr<Connection>> connections;  // In the order in which they last fell idle.
  std::atomic<bool> stopping = false;
  std::array<char, kReadBytes> drained{};  // Where all that refused clients still send is put, never to be read.
};

// All but the Exchange's own methods run on the listener's thread.
class Listener::Connection final : public Exchange, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Parts& server, tcp::socket socket)
      : server_(server),
        socket_(std::move(socket)),
        descriptor_(static_cast<int>(socket_.native_handle())),
        timer_(server.io) {}

  bool is_idle() const { return state_ == State::kReading; }
  bool is_busy() const { return state_ == State::kHandling; }

  void read_request() {
    state_ = State::kReading;
    head = {};
    auto& list = server_.connections;
    list.splice(list.end(), list, std::ranges::find(list, shared_from_this()));
    parser_.emplace().header_limit(kMaxHeadBytes);
    parser_->body_limit(UINT64_MAX);
    expire_after(server_.patience);
    http::async_read_header(socket_, buffer_, *parser_, resume(&Connection::on_head));
  }

  void refuse(const HttpError& error) { end_with(server_.handler->refuse(head, error)); }

  void close() {
    if (!is_busy()) state_ = State::kEnding;
    gone_ = true;
    error_code ignored;
    socket_.close(ignored);
    timer_.cancel();
    if (is_busy()) return;
    drop_body();
    server_.connections.remove(shared_from_this());
  }

  void send(const Response& response) override { write(head_of(response), body_of(response)); }

  void send_events(std::string_view events) override {
    std::string text;
    if (status == 0) {
      Headers headers = common_headers;
      headers.insert({{"Content-Type", stream_type}, {"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}});
      chunked_ = parser_->get().version() >= 11;
      keep_alive_ = keep_alive_ && chunked_;
      if (chunked_) headers["Transfer-Encoding"] = "chunked";
      text = head_text(status = 200, headers);
    }
    const bool is_chunk = chunked_ && !events.empty();
    if (is_chunk) text += fmt::format("{:x}\r\n", events.size());
    if (!text.empty() || !events.empty()) write(text, events, is_chunk ? "\r\n" : "");
  }

  bool is_over() const override { return gone_ || server_.stopping; }
  bool is_from_own_user() const override { return platform::is_own_users_connection(descriptor_); }

  void drop_body() override {
    std::string().swap(body);
    if (parser_) std::string().swap(parser_->get().body());
    room_.reset();
  }

 private:
  enum class State { kReading, kWaitingForRoom, kHandling, kEnding };
  using Completion = std::function<void(error_code, size_t)>;  // One type, so that each operation is compiled once.

  Completion resume(void (Connection::*next)()) {
    return [self = shared_from_this(), next](error_code error, size_t /*size*/) {
      if (self->is_idle()) error ? self->on_bad_request(error) : (*self.*next)();
    };
  }

  void expire_after(std::chrono::seconds time) {
    timer_.expires_after(time);
    timer_.async_wait([self = shared_from_this()](error_code error) {
      if (error || self->timer_.expiry() > std::chrono::steady_clock::now()) return;
      if (!self->is_idle() || (self->served_ && !self->parser_->got_some())) return self->close();
      self->refuse({408, fmt::format("no whole request came within {} seconds", self->server_.patience.count())});
    });
  }

  void on_bad_request(error_code error) {
    if (error == http::error::body_limit) {
      const uint64_t most = server_.max_body_bytes();
      return refuse({413, fmt::format("the body is larger than {} MiB{}", most >> 20,
                                      most < kMaxBodyBytes ? ", which is all that the server's --memory allows" : "")});
    }
    if (error == http::error::header_limit)
      return refuse({431, fmt::format("the headers are larger than {} KiB", kMaxHeadBytes >> 10)});
    const bool is_syntax = error.category() == make_error_code(http::error::bad_method).category();
    if (!is_syntax || error == http::error::end_of_stream || error == http::error::partial_message) return close();
    refuse({400, "not an HTTP request: " + error.message()});
  }

  void on_head() {
    const auto& request = parser_->get();
    const std::string target(request.target());
    const size_t query = std::min(target.find('?'), target.size());
    head = {std::string(request.method_string()), target.substr(0, query), {}, target.substr(query)};
    if (std::distance(request.begin(), request.end()) > kMaxHeaders)
      return refuse({431, fmt::format("there are more than {} headers", kMaxHeaders)});
    for (const auto& field : request) {
      std::string& value = head.headers[in_lower_case(std::string(field.name_string()))];
      value += (value.empty() ? "" : ", ") + std::string(field.value());
    }
    if (const auto answer = server_.handler->screen(head)) return end_with(*answer);
    if (parser_->content_length().value_or(0) > server_.max_body_bytes())
      return on_bad_request(http::error::body_limit);
    parser_->body_limit(server_.max_body_bytes());
    parser_->eager(true);
    owes_continue_ = !head.header("expect").empty();
    expire_after(server_.patience);
    read_body();
  }

  void read_body() {
    const size_t received = parser_->get().body().size();
    if (!room_ && parser_->content_length().value_or(received) > kSmallBodyBytes) return ask_for_room();
    if (parser_->is_done()) return on_body();
    if (std::exchange(owes_continue_, false)) {
      return asio::async_write(socket_, asio::buffer(std::string_view("HTTP/1.1 100 Continue\r\n\r\n")),
                               resume(&Connection::read_body));
    }
    if (received >= bytes_at_progress_ + kReadBytes) note_progress();
    http::async_read_some(socket_, buffer_, *parser_, resume(&Connection::read_body));
  }

  void note_progress() {
    bytes_at_progress_ = parser_->get().body().size();
    since_progress_ = {};
  }

  // A body that comes in chunks may turn out to be of the largest size.
  void ask_for_room() {
    state_ = State::kWaitingForRoom;
    watch_for_stalls();
    const uint64_t bytes = parser_->content_length().value_or(server_.max_body_bytes());
    room_.emplace(server_.bodies, MemoryQueue::Term::kLasting)
        .ask(bytes, [&io = server_.io, weak = weak_from_this(), bytes] {
          asio::post(io, [weak, bytes] {
            if (const auto self = weak.lock(); self && self->state_ == State::kWaitingForRoom) self->on_room(bytes);
          });
        });
  }

  void watch_for_stalls() {
    timer_.expires_after(std::chrono::seconds(1));
    timer_.async_wait([self = shared_from_this()](error_code error) {
      if (error || self->state_ != State::kWaitingForRoom) return;
      self->server_.refuse_stalled_uploads();
      self->watch_for_stalls();
    });
  }

  void on_room(uint64_t bytes) {
    state_ = State::kReading;
    parser_->get().body().reserve(bytes);
    buffer_.reserve(kReadBytes);
    note_progress();
    expire_after(server_.patience);
    read_body();
  }

  void on_body() {
    body = std::move(parser_->get().body());
    buffer_.shrink_to_fit();
    if (room_) room_->try_resize(body.size());
    keep_alive_ = parser_->keep_alive();
    try {
      worker_.emplace([this, work = asio::make_work_guard(server_.io)] {
        server_.handler->handle(*this);
        if (chunked_) write("0\r\n\r\n");
        asio::post(server_.io, [self = shared_from_this()] { self->on_handled(); });
      });
    } catch (const Error& error) {
      return refuse({503, error.what()});
    }
    state_ = State::kHandling;
    if (!is_writing_) timer_.expires_at(std::chrono::steady_clock::time_point::max());
    socket_.async_receive(asio::buffer(&peeked_, 1), tcp::socket::message_peek,
                          [self = shared_from_this()](error_code error, size_t /*size*/) {
                            if (error && error != asio::error::operation_aborted) self->gone_ = true;
                          });
  }

  void on_handled() {
    worker_.reset();
    state_ = State::kEnding;
    if (is_over() || !keep_alive_) return close();
    error_code ignored;
    socket_.cancel(ignored);
    served_ = true;
    chunked_ = false;
    status = 0;
    common_headers.clear();
    drop_body();
    read_request();
  }

  std::string head_of(const Response& response) {
    Headers headers = response.headers;
    headers.insert(common_headers.begin(), common_headers.end());
    if (!response.type.empty()) headers["Content-Type"] = response.type;
    if (response.status != 204) headers["Content-Length"] = std::to_string(response.body.size());
    headers["Connection"] = keep_alive_ ? "keep-alive" : "close";
    return head_text(status = response.status, headers);
  }

  std::string_view body_of(const Response& response) const {
    return head.method == "HEAD" ? std::string_view() : response.body;
  }

  // On the request's thread.
  void write(std::string_view first, std::string_view second = {}, std::string_view third = {}) {
    if (gone_) return;
    const auto written = std::make_shared<std::promise<void>>();
    const std::array<asio::const_buffer, 3> parts = {asio::buffer(first), asio::buffer(second), asio::buffer(third)};
    asio::post(server_.io, [this, parts, written] {
      is_writing_ = true;
      expire_after(server_.stopping ? kLinger : server_.patience);
      asio::async_write(socket_, parts, Completion([this, written](error_code error, size_t /*size*/) {
                          is_writing_ = false;
                          timer_.expires_at(std::chrono::steady_clock::time_point::max());
                          if (error) gone_ = true;
                          written->set_value();
                        }));
    });
    written->get_future().wait();
  }

  // Closing at once would reset the connection, and could lose the response.
  void end_with(const Response& response) {
    state_ = State::kEnding;
    keep_alive_ = false;
    error_code ignored;
    socket_.cancel(ignored);
    drop_body();
    last_words_ = head_of(response).append(body_of(response));
    expire_after(kLinger);
    asio::async_write(socket_, asio::const_buffer(last_words_.data(), last_words_.size()),
                      Completion([self = shared_from_this()](error_code error, size_t /*size*/) {
                        self->socket_.shutdown(tcp::socket::shutdown_send, error);
                        self->drain();
                      }));
  }

  void drain() {
    socket_.async_read_some(asio::buffer(server_.drained),
                            Completion([self = shared_from_this()](error_code error, size_t /*size*/) {
                              error ? self->close() : self->drain();
                            }));
  }

  friend struct Parts;
  Parts& server_;
  tcp::socket socket_;
  int descriptor_;
  asio::steady_timer timer_;
  boost::beast::flat_buffer buffer_{kReadBytes};
  std::optional<http::request_parser<http::string_body>> parser_;
  State state_ = State::kEnding;
  bool served_ = false;
  bool keep_alive_ = false;
  bool chunked_ = false;
  bool is_writing_ = false;
  char peeked_ = 0;
  std::string last_words_;
  std::atomic<bool> gone_ = false;
  bool owes_continue_ = false;
  std::optional<MemoryQueue::Claim> room_;  // For the body.
  size_t bytes_at_progress_ = 0;
  Stopwatch since_progress_;
  std::optional<Thread> worker_;
};

void Listener::Parts::accept() {
  acceptor.async_accept([this](error_code error, tcp::socket socket) {
    if (stopping) return;
    if (error) {  // Out of descriptors, most likely.
      pause.expires_after(kAcceptPause);
      return pause.async_wait([this](error_code /*error*/) { accept(); });
    }
    socket.set_option(tcp::no_delay(true), error);
    const auto in_use =
        std::ranges::count_if(connections, [](const auto& one) { return one->state_ != Connection::State::kEnding; });
    const auto idlest = std::ranges::find_if(connections, &Connection::is_idle);
    const bool is_full = static_cast<size_t>(in_use) >= kMaxConnections;
    const bool has_room = !is_full || idlest != connections.end();
    const std::string reason = fmt::format("the server has its limit of {} connections", kMaxConnections);
    if (is_full && has_room) (*idlest)->refuse({408, reason + ", and this one was idle longest"});
    const auto connection = connections.emplace_back(std::make_shared<Connection>(*this, std::move(socket)));
    has_room ? connection->read_request() : connection->refuse({429, reason});
    accept();
  });
}

void Listener::Parts::refuse_stalled_uploads() {
  for (const auto& connection : connections) {
    if (connection->is_idle() && connection->room_ && connection->since_progress_.seconds() > kStallSeconds)
      connection->refuse({408, "the body has stalled, and other requests need its memory"});
  }
}

void Listener::Parts::stop() {
  stopping = true;
  signals.clear();
  acceptor.close();
  for (const auto& connection : decltype(connections)(connections)) {
    if (!connection->is_busy()) connection->close();
    if (connection->is_writing_) connection->expire_after(kLinger);
  }
}

Listener::Listener(const std::string& host, int port, int idle_seconds, uint64_t body_memory)
    : parts_(std::make_unique<Parts>(body_memory)) {
  parts_->patience = std::chrono::seconds(idle_seconds);
  try {
    const auto found = tcp::resolver(parts_->io).resolve(host, std::to_string(port), tcp::resolver::passive);
    // Most clients try a name's IPv4 address, and only some its IPv6 one.
    const auto v4 =
        std::find_if(found.begin(), found.end(), [](const auto& entry) { return entry.endpoint().address().is_v4(); });
    parts_->acceptor = tcp::acceptor(parts_->io, (v4 != found.end() ? v4 : found.begin())->endpoint(),
                                     platform::kListenerReusesAddress);
  } catch (const boost::system::system_error& error) {
    fail(ErrorKind::kIo, "cannot listen on {} port {}: {}{}", host, port, error.code().message(),
         error.code() == asio::error::address_in_use ? "; choose another with --port" : "");
  }
}

Listener::~Listener() = default;

int Listener::port() const { return parts_->acceptor.local_endpoint().port(); }
bool Listener::is_loopback() const { return parts_->acceptor.local_endpoint().address().is_loopback(); }

std::string Listener::url() const {
  const auto address = parts_->acceptor.local_endpoint().address();
  if (address.is_unspecified()) return fmt::format("http://{}:{}", address.is_v6() ? "[::1]" : "127.0.0.1", port());
  return fmt::format("http://{}:{}", address.is_v6() ? "[" + address.to_string() + "]" : address.to_string(), port());
}

bool Listener::is_address(const std::string& host) {
  error_code error;
  asio::ip::make_address(host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host, error);
  return !error;
}

void Listener::run(Handler& handler, const std::function<void()>& on_ready) {
  parts_->handler = &handler;
  parts_->signals.add(SIGINT);
  parts_->signals.add(SIGTERM);
  parts_->signals.async_wait([this](error_code /*error*/, int /*signal*/) { parts_->stop(); });
  parts_->accept();
  on_ready();
  parts_->io.run();
}

}  // namespace coppice::server
