#include "format/pickle.h"

#include <bit>
#include <map>

#include "base/error.h"

namespace coppice {
namespace {

constexpr size_t kMaxPickleObjects = 1 << 18;

class PickleParser {
 public:
  PickleParser(std::string_view bytes, std::string_view origin) : left_(bytes), origin_(origin) {}

  Pickle parse() && {
    pickle_.objects.emplace_back();
    for (char code = 0; (code = take(1).front()) != '.';) run(code);
    pickle_.root = pop();
    return std::move(pickle_);
  }

 private:
  void run(char code) {
    switch (code) {
      case '\x80':
        return static_cast<void>(take(1));  // The protocol,
      case '\x95':
        return static_cast<void>(take(8));  // and a frame's size.
      case '(':
        return marks_.push_back(stack_.size());
      case 'N':
        return push({});
      case '\x88':
        return push({true});
      case '\x89':
        return push({false});
      case 'K':
        return push({number(1)});
      case 'M':
        return push({number(2)});
      case 'J':
        return push({signed_number(4)});
      case '\x8a':
        return push({signed_number(number(1))});
      case 'G':
        return push({std::bit_cast<double>(__builtin_bswap64(number(8)))});
      case 'C':
      case '\x8c':
        return push({take(number(1))});
      case 'B':
      case 'X':
        return push({take(number(4))});
      case 'c':
        return push_global(line());
      case '\x93':
        return push_stacked_global();
      case ')':
      case ']':
      case '}':
        return push({});
      case '\x85':
      case '\x86':
      case '\x87':
        return push({{}, pop_many(code - '\x84')});
      case 't':
        return push({{}, pop_to_mark()});
      case 'a':
        return extend(pop_many(1));
      case 's':
        return extend(pop_many(2));
      case 'e':
      case 'u':
        return extend(pop_to_mark());
      case 'R':
      case '\x81':
        return push_call(pop_many(2));
      case 'b':
        return static_cast<void>(pop());  // An object's state.
      case 'Q':
        return;
      case 'q':
        return remember(number(1));
      case 'r':
        return remember(number(4));
      case '\x94':
        return remember(memo_.size());
      case 'h':
        return recall(number(1));
      case 'j':
        return recall(number(4));
      default:
        fail(ErrorKind::kUnsupported, "{}: the pickle opcode {:#04x} is not supported", origin_,
             static_cast<uint8_t>(code));
    }
  }

  void require(bool holds) const {
    if (!holds) fail(ErrorKind::kCorrupt, "{}: its pickle is cut or damaged", origin_);
  }

  std::string_view take(size_t count) {
    require(count <= left_.size());
    const std::string_view taken = left_.substr(0, count);
    left_.remove_prefix(count);
    return taken;
  }

  std::string_view line() {
    const std::string_view text = take(left_.find('\n'));
    take(1);
    return text;
  }

  uint64_t number(size_t size) {
    uint64_t value = 0;
    for (int shift = 0; const char byte : take(size)) {
      if (shift < 64) value |= uint64_t{static_cast<uint8_t>(byte)} << shift;
      shift += 8;
    }
    return value;
  }

  int64_t signed_number(size_t size) {
    const size_t unused = size == 0 || size >= 8 ? 0 : 64 - 8 * size;
    return static_cast<int64_t>(number(size) << unused) >> unused;
  }

  void push(Pickle::Object object) {
    if (pickle_.objects.size() == kMaxPickleObjects) {
      fail(ErrorKind::kUnsupported, "{}: its pickle has over {} objects", origin_, kMaxPickleObjects);
    }
    stack_.push_back(pickle_.objects.size());
    pickle_.objects.push_back(std::move(object));
  }

  void push_global(std::string_view module) { push({fmt::format("{} {}", module, line())}); }

  void push_stacked_global() {
    const std::vector<size_t> parts = pop_many(2);
    const auto text = [&](size_t part) {
      const auto* value = pickle_.objects[part].scalar.get_ptr<const std::string*>();
      require(value != nullptr);
      return std::string_view(*value);
    };
    push({fmt::format("{:.100} {:.100}", text(parts[0]), text(parts[1]))});
  }

  void push_call(const std::vector<size_t>& parts) { push({{}, {}, parts[0], parts[1]}); }

  std::vector<size_t> pop_many(size_t count) {
    require(count <= stack_.size());
    std::vector<size_t> popped(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  size_t pop() { return pop_many(1).front(); }

  std::vector<size_t> pop_to_mark() {
    require(!marks_.empty() && marks_.back() <= stack_.size());
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop_many(count);
  }

  size_t top() const {
    require(!stack_.empty());
    return stack_.back();
  }

  void extend(const std::vector<size_t>& more) {
    std::vector<size_t>& items = pickle_.objects[top()].items;
    items.insert(items.end(), more.begin(), more.end());
  }

  void remember(size_t key) { memo_[key] = top(); }

  void recall(size_t key) {
    require(memo_.contains(key));
    stack_.push_back(memo_[key]);
  }

  std::string_view left_;
  std::string_view origin_;
  Pickle pickle_;
  std::vector<size_t> stack_;
  std::vector<size_t> marks_;
  std::map<size_t, size_t> memo_;
};

}  // namespace

const Pickle::Object& Pickle::find(const Object& dictionary, std::string_view key) const {
  for (size_t i = 0; i < dictionary.items.size(); i += 2) {
    const auto* text = item(dictionary, i).scalar.get_ptr<const std::string*>();
    if (text != nullptr && *text == key) return item(dictionary, i + 1);
  }
  return objects.front();
}

Pickle parse_pickle(std::string_view bytes, std::string_view origin) { return PickleParser(bytes, origin).parse(); }

}  // namespace coppice
