#include "format/torch_file.h"

#include <array>
#include <utility>

#include "base/error.h"
#include "format/pickle.h"

// The file is a zip archive without compression: a pickle, and a member for each storage that its tensors lie in.
namespace coppice {
namespace {

constexpr size_t kMaxTorchEntries = 4096;  // In each dictionary.
constexpr size_t kMaxTorchNameBytes = 256;

class StoredZip {
 public:
  struct Member {
    uint64_t offset;
    uint64_t size;
  };

  StoredZip(const ReadRange& read, uint64_t size, std::string_view origin) : read_(read), size_(size), origin_(origin) {
    constexpr uint64_t kEndBytes = 22;
    constexpr uint64_t kWideEndBytes = 56 + 20;  // A large archive's record, and its locator.
    const std::string tail =
        bytes(size - std::min(size, kEndBytes + kWideEndBytes), std::min(size, kEndBytes + kWideEndBytes));
    if (size < kEndBytes || !std::string_view(tail).substr(tail.size() - kEndBytes).starts_with("PK\5\6")) {
      fail(ErrorKind::kCorrupt, "{} is cut short, or is not a checkpoint from PyTorch 1.6 or later", origin);
    }
    const bool wide = tail.starts_with("PK\6\6");
    const uint64_t directory_size = wide ? field(tail, 40, 8) : field(tail, tail.size() - 10, 4);
    require(directory_size <= kMaxZipDirectoryBytes);
    const std::string directory = bytes(wide ? field(tail, 48, 8) : field(tail, tail.size() - 6, 4), directory_size);
    for (std::string_view left = directory; !left.empty();) left.remove_prefix(list_member(left));
  }

  // `name` is below the archive's one folder.
  Member find(const std::string& name) const {
    const auto found = headers_.find(name);
    if (found == headers_.end()) fail(ErrorKind::kCorrupt, "{} has no member {:.80}", origin_, name);
    const std::string header = bytes(found->second.offset, 30);
    const Member member{found->second.offset + 30 + field(header, 26, 2) + field(header, 28, 2), found->second.size};
    require(member.offset <= size_ && member.size <= size_ - member.offset);
    return member;
  }

 private:
  // Returns the size of its entry.
  size_t list_member(std::string_view entry) {
    constexpr size_t kFixedBytes = 46;
    const size_t name_size = field(entry, 28, 2);
    const size_t size = kFixedBytes + name_size + field(entry, 30, 2) + field(entry, 32, 2);
    require(entry.starts_with("PK\1\2") && size <= entry.size());
    if (field(entry, 10, 2) != 0) fail(ErrorKind::kUnsupported, "{} has been compressed since it was saved", origin_);
    // Those too large for their fields follow the name.
    std::array<uint64_t, 3> values = {field(entry, 24, 4), field(entry, 20, 4), field(entry, 42, 4)};
    for (size_t at = kFixedBytes + name_size + 4; uint64_t & value : values) {
      if (value == UINT32_MAX) value = field(entry, std::exchange(at, at + 8), 8);
    }
    const std::string_view name = entry.substr(kFixedBytes, name_size);
    headers_[std::string(name.substr(name.find('/') + 1))] = {values[2], values[0]};
    return size;
  }

  void require(bool holds) const {
    if (!holds) fail(ErrorKind::kCorrupt, "{}: its zip directory is damaged", origin_);
  }

  std::string bytes(uint64_t offset, uint64_t count) const {
    require(offset <= size_ && count <= size_ - offset);
    return read_(offset, offset + count);
  }

  uint64_t field(std::string_view record, size_t at, size_t size) const {
    require(at + size <= record.size());
    uint64_t value = 0;
    record.copy(reinterpret_cast<char*>(&value), size, at);
    return value;
  }

  const ReadRange& read_;
  uint64_t size_;
  std::string_view origin_;
  std::map<std::string, Member> headers_;  // Each offset is that of the member's own header.
};

// A tensor is a call with its storage, its offset there, its shape and its strides.
SafetensorsTensor locate_torch_tensor(const Pickle& pickle, const StoredZip& zip, std::string name,
                                      const Pickle::Object& value, std::string_view origin) {
  const auto require = [&](bool holds, const char* what) {
    if (!holds) fail(ErrorKind::kUnsupported, "{}: {} {}", origin, name, what);
  };
  const auto count = [&](const Pickle::Object& object) {
    require(object.scalar.is_number_integer() && object.scalar >= 0 && object.scalar <= UINT32_MAX, "is not a tensor");
    return object.scalar.get<uint64_t>();
  };
  const auto calls = [&](const Pickle::Object& object, const char* callee) {
    return pickle.objects[object.callee].scalar == callee;
  };
  const Pickle::Object& call =
      calls(value, "torch._utils _rebuild_parameter") ? pickle.item(pickle.objects[value.arguments], 0) : value;
  require(calls(call, "torch._utils _rebuild_tensor_v2"), "is not a tensor");
  const Pickle::Object& arguments = pickle.objects[call.arguments];
  const Json& storage_type = pickle.item(pickle.item(arguments, 0), 1).scalar;
  const Json& storage_key = pickle.item(pickle.item(arguments, 0), 2).scalar;
  const char* type = storage_type == "torch FloatStorage"      ? "F32"
                     : storage_type == "torch HalfStorage"     ? "F16"
                     : storage_type == "torch BFloat16Storage" ? "BF16"
                                                               : "";
  const std::optional<FloatType> floats = parse_float_type(type);
  require(floats && storage_key.is_string(), "is not of BF16, F16 or F32 values");
  const StoredZip::Member storage = zip.find("data/" + storage_key.get<std::string>());
  const uint64_t value_bytes = float_type_bytes(floats.value());
  const size_t rank = pickle.item(arguments, 2).items.size();
  require(rank <= kMaxTensorRank, "has too many dimensions");
  std::vector<uint64_t> shape(rank);
  uint64_t values = 1;
  for (size_t side = rank; side-- > 0;) {
    shape[side] = count(pickle.item(pickle.item(arguments, 2), side));
    require(shape[side] == 1 || count(pickle.item(pickle.item(arguments, 3), side)) == values, "is not contiguous");
    values *= shape[side];
    require(values <= UINT32_MAX, "is too large");
  }
  const uint64_t start = count(pickle.item(arguments, 1)) * value_bytes;
  require(start + values * value_bytes <= storage.size, "lies outside its storage");
  return {std::move(name), type, shape, storage.offset + start, values * value_bytes};
}

}  // namespace

TorchFile read_torch_file(const ReadRange& read, uint64_t size, std::string_view origin) {
  const StoredZip zip(read, size, origin);
  const StoredZip::Member member = zip.find("data.pkl");
  if (member.size > kMaxPickleBytes)
    fail(ErrorKind::kUnsupported, "{}: its pickle is over {} bytes", origin, kMaxPickleBytes);
  const Pickle pickle = parse_pickle(read(member.offset, member.offset + member.size), origin);
  const auto for_each_entry = [&](const char* key, const auto& visit) {
    const Pickle::Object& dictionary = pickle.find(pickle.objects[pickle.root], key);
    if (dictionary.items.empty() || dictionary.items.size() > 2 * kMaxTorchEntries) {
      fail(ErrorKind::kCorrupt, "{} needs a dictionary \"{}\" of from 1 to {} entries", origin, key, kMaxTorchEntries);
    }
    for (size_t i = 0; i < dictionary.items.size(); i += 2) {
      const auto* name = pickle.item(dictionary, i).scalar.get_ptr<const std::string*>();
      if (name != nullptr) visit(name->substr(0, kMaxTorchNameBytes), pickle.item(dictionary, i + 1));
    }
  };
  TorchFile file{Json::object(), {}};
  for_each_entry("config", [&](const std::string& name, const Pickle::Object& value) {
    if (!value.scalar.is_string()) file.config[name] = value.scalar;
  });
  for_each_entry("state_dict", [&](std::string name, const Pickle::Object& value) {
    file.tensors.push_back(locate_torch_tensor(pickle, zip, std::move(name), value, origin));
  });
  return file;
}

}  // namespace coppice
