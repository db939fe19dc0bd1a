#include "format/safetensors.h"

#include "format/support.h"

namespace coppice {
namespace {

std::string size_prefix(uint64_t size) { return {reinterpret_cast<const char*>(&size), sizeof size}; }

std::vector<SafetensorsTensor> parse_with_data(std::string_view header, uint64_t data_bytes) {
  return parse_safetensors_header(header, kSafetensorsPrefixBytes + header.size() + data_bytes, "shard");
}

TEST(Safetensors, ListsTensorsInFileOrder) {
  const std::string header = R"({"__metadata__": {"format": "pt"},
    "a": {"dtype": "F32", "shape": [], "data_offsets": [13, 17]},
    "b": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [0, 12]},
    "c": {"dtype": "F16", "shape": [0, 4], "data_offsets": [12, 12]},
    "d": {"dtype": "U8", "shape": [1], "data_offsets": [12, 13]}}   )";
  const std::vector<SafetensorsTensor> tensors = parse_with_data(header, 17);
  std::string order;
  for (const SafetensorsTensor& tensor : tensors) order += tensor.name;
  ASSERT_EQ(order, "bcda");
  EXPECT_EQ(tensors[0].type, "BF16");
  EXPECT_EQ(tensors[0].shape, (std::vector<uint64_t>{2, 3}));
  EXPECT_EQ(tensors[3].offset, 8 + header.size() + 13);
  EXPECT_EQ(tensors[3].size, 4U);
}

TEST(Safetensors, RefusesABadPrefix) {
  EXPECT_EQ(safetensors_header_size(size_prefix(92), 100, "shard"), 92U);
  const std::pair<std::string, const char*> cases[] = {
      {"", "cut short"},
      {size_prefix(93), "cut short"},
      {"version ", "Git LFS pointer"},
      {"<!DOCTYP", "not a safetensors file"},
      {size_prefix(0), "not a safetensors file"},
      {size_prefix(~uint64_t{0}), "not a safetensors file"},
  };
  for (const auto& bad : cases) {
    EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, bad.second, [&] { safetensors_header_size(bad.first, 100, "shard"); }));
  }
}

TEST(Safetensors, RefusesABadHeader) {
  const auto one = [](std::string_view shape, std::string_view offsets) {
    return fmt::format(R"({{"t": {{"dtype": "F32", "shape": {}, "data_offsets": {}}}}})", shape, offsets);
  };
  const std::pair<std::string, const char*> cases[] = {
      {"{", "not valid JSON"},
      {"[]", "not a JSON object"},
      {std::string(100000, '['), "nested"},
      {R"({"t": 1})", "tensor t lacks"},
      {R"({"\u001b": {}})", "name"},
      {one("[-2]", "[0, 8]"), "tensor t lacks"},
      {one("[2.0]", "[0, 8]"), "tensor t lacks"},
      {one("[2]", "[8, 0]"), "tensor t lacks"},
      {one("[2]", "[8]"), "tensor t lacks"},
      {one("[1, 1, 1, 1, 1, 1, 1, 1, 2]", "[0, 8]"), "tensor t lacks"},
      {one("[3]", "[0, 8]"), "does not fit its shape"},
      {one("[4611686018427387906]", "[0, 8]"), "does not fit its shape"},
      {one("[1]", "[4, 8]"), "gap"},
      {one("[1]", "[0, 4]"), "tensors end at"},
      {one("[3]", "[0, 12]"), "cut short"},
      {one("[4611686018427387903]", "[0, 18446744073709551612]"), "cut short"},
      {R"({"a": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
           "b": {"dtype": "F32", "shape": [1], "data_offsets": [4, 8]}})",
       "tensor b overlaps"},
  };
  for (const auto& bad : cases) {
    EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, bad.second, [&] { parse_with_data(bad.first, 8); })) << bad.second;
  }
}

TEST(Safetensors, ShardsMustLieBesideTheIndex) {
  const auto parse = [](std::string_view shard) {
    return parse_safetensors_index(fmt::format(R"({{"weight_map": {{"t": {}}}}})", shard), "index");
  };
  EXPECT_EQ(parse(R"("part 1.safetensors")").at("t"), "part 1.safetensors");
  for (const char* shard : {R"("../a.safetensors")", R"("/a.safetensors")", R"("..\\a.safetensors")", R"("..")",
                            R"("a\u0000.safetensors")", R"("a.bin")", R"("")", "7"}) {
    EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "index", [&] { parse(shard); })) << shard;
  }
  EXPECT_TRUE(is_refused(ErrorKind::kCorrupt, "no weight_map", [] { parse_safetensors_index("[]", "index"); }));
}

TEST(Safetensors, WidensUnalignedFloats) {
  using namespace std::string_view_literals;
  const std::pair<const char*, std::string_view> cases[] = {
      {"BF16", "_\xC0\x3F\x00\xC0"sv}, {"F16", "_\x00\x3E\x00\xC0"sv}, {"F32", "_\x00\x00\xC0\x3F\x00\x00\x00\xC0"sv}};
  for (const auto& [type, bytes] : cases) {
    std::vector<float> values(2);
    widen_floats(parse_float_type(type).value(), std::as_bytes(std::span(bytes)).subspan(1), values);
    EXPECT_EQ(values, (std::vector{1.5F, -2.0F})) << type;
  }
}

}  // namespace
}  // namespace coppice
