#include "store/import/lalamo_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "format/tiles.h"
#include "store/import/safetensors_checkpoint.h"

namespace coppice {
namespace {

std::string usual_lalamo_name(std::string name) {
  for (const auto& [from, to] : {std::pair<std::string_view, std::string_view>{".mixer.body.", ".mixer."},
                                 {".mlp.body.", ".mlp."},
                                 {".mixer.pre_norm.", ".pre_mixer_norm."},
                                 {".mlp.pre_norm.", ".pre_mlp_norm."},
                                 {"speculator.", ""}}) {
    if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  }
  return name;
}

struct LalamoRotation {
  bool of_inputs = false;
  bool of_outputs = false;
};

// Later versions describe it in an object of its own.
LalamoRotation read_lalamo_rotation(const LalamoSettings& hybrid) {
  const bool is_nested = hybrid.has("incoherence_spec");
  const LalamoSettings settings = is_nested ? hybrid.part("incoherence_spec") : hybrid;
  const char* size_key = is_nested ? "block_size" : "incoherence_block_size";
  if (is_nested) {
    settings.type({"HadamardSpec"});
    settings.refuse_all_but({"type", "block_size", "processing_mode"});
  } else if (!hybrid.has(size_key)) {
    return {};
  }
  hybrid.choice("incoherence_kind", {"hadamard"});
  if (const int size = settings.count(size_key, kMaxWidth); size != kGroupCols) {
    fail(ErrorKind::kUnsupported, "{}: \"{}\" is {}, and only Hadamard blocks of {} are supported", settings.origin(),
         size_key, size, kGroupCols);
  }
  const std::string mode = settings.choice(is_nested ? "processing_mode" : "incoherence_processing_mode",
                                           {"input_output", "input", "output"});
  return {mode != "output", mode != "input"};
}

bool has_rows_for_inputs(const LalamoSettings& spec) {
  return spec.choice("layout", {"output_input", "input_output"}) == "input_output";
}

}  // namespace

LalamoFile::LalamoFile(SourceFile& file, std::string origin, size_t input) : origin_(std::move(origin)), input_(input) {
  const std::string header = read_safetensors_header(file, origin_);
  for (SafetensorsTensor& tensor : parse_safetensors_header(header, file.size(), origin_)) {
    const auto [place, is_new] = tensors_.emplace(usual_lalamo_name(tensor.name), tensor);
    if (!is_new) fail(ErrorKind::kCorrupt, "{}: tensor {} repeats {}", origin_, tensor.name, place->second.name);
  }
  const nlohmann::json metadata = parse_json_table(header, origin_).value("__metadata__", nlohmann::json());
  for (const auto& item : metadata.items()) {
    if (item.value().is_string()) specs_[usual_lalamo_name(item.key())] = item.value();
  }
  scales_by_row_ = has_scales_by_row();
}

// Before 0.17 the scales of all matrices were [rows][groups]. Only a shape can tell, and a square one does not.
bool LalamoFile::has_scales_by_row() const {
  constexpr std::string_view kScales = "scales";
  return std::ranges::any_of(tensors_, [&](const auto& named) {
    const auto& [name, scales] = named;
    if (!name.ends_with(kScales) || name.starts_with("decoder.embedding.") || scales.shape.size() != 2) return false;
    const auto codes = tensors_.find(name.substr(0, name.size() - kScales.size()) + "weights");
    if (codes == tensors_.end() || codes->second.shape.empty()) return false;
    const uint64_t rows = codes->second.shape.front();
    return scales.shape[0] == rows && scales.shape[1] != LalamoMatrix{.rows = rows, .by_group = true}.plane_cols();
  });
}

const SafetensorsTensor& LalamoFile::take(const std::string& name, const std::vector<uint64_t>& shape) {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) fail(ErrorKind::kCorrupt, "{}: tensor {} is missing", origin_, name);
  const SafetensorsTensor& tensor = found->second;
  if (tensor.shape != shape) {
    fail(ErrorKind::kCorrupt, "{}: tensor {} has shape [{}], but config.json calls for [{}]", origin_, tensor.name,
         fmt::join(tensor.shape, ", "), fmt::join(shape, ", "));
  }
  taken_.insert(name);
  return tensor;
}

SourceRange LalamoFile::range_of(const SafetensorsTensor& tensor) const {
  return {input_, tensor.offset, tensor.offset + tensor.size};
}

LalamoFloats LalamoFile::floats(const std::string& name, const std::vector<uint64_t>& shape) {
  const SafetensorsTensor& tensor = take(name, shape);
  const std::optional<FloatType> type = parse_float_type(tensor.type);
  if (!type) fail(ErrorKind::kUnsupported, "{}: tensor {} is {}, not floats", origin_, tensor.name, tensor.type);
  return {range_of(tensor), *type};
}

SourceRange LalamoFile::integers(const std::string& name, std::string_view type, const std::vector<uint64_t>& shape) {
  const SafetensorsTensor& tensor = take(name, shape);
  if (tensor.type != type) {
    fail(ErrorKind::kUnsupported, "{}: tensor {} is {}, not {}", origin_, tensor.name, tensor.type, type);
  }
  uint64_t bytes = type == "I32" ? sizeof(int32_t) : 1;
  for (const uint64_t side : shape) bytes *= side;
  if (bytes != tensor.size) {
    fail(ErrorKind::kCorrupt, "{}: tensor {} has {} bytes, which does not fit its shape", origin_, tensor.name,
         tensor.size);
  }
  return range_of(tensor);
}

LalamoMatrix LalamoFile::matrix(const std::string& name, uint64_t rows, uint64_t cols, bool is_table) {
  const auto text = specs_.find(name + ".spec");
  if (text == specs_.end()) fail(ErrorKind::kCorrupt, "{}: matrix {} is missing, or its spec is", origin_, name);
  const std::string origin = fmt::format("{}: {}.spec", origin_, name);
  const Json json = parse_json(text->second, origin);
  const LalamoSettings spec(json, origin);
  LalamoMatrix matrix{.rows = rows, .cols = cols};
  if (spec.text("type") != "HybridSpec") {
    find_values(spec, name, is_table, matrix);
    return matrix;
  }
  spec.refuse_all_but({"type", "quantization_spec", "incoherence_spec", "incoherence_kind", "incoherence_block_size",
                       "incoherence_processing_mode"});
  find_values(spec.part("quantization_spec"), name + ".quantized", is_table, matrix);
  find_signs(spec, name + ".incoherence_signs.", matrix);
  return matrix;
}

void LalamoFile::find_values(const LalamoSettings& spec, const std::string& name, bool is_table, LalamoMatrix& matrix) {
  const bool has_codes = spec.type({"IntSpec", "FullPrecisionSpec"}) == "IntSpec";
  spec.refuse_all_but({"type", "layout", "bits", "group_size", "is_symmetric"});
  if (has_rows_for_inputs(spec) && !is_table) spec.refuse("layout");
  if (!has_codes) {
    matrix.floats = floats(name + ".weights", {matrix.rows, matrix.cols});
    return;
  }
  matrix.bits = spec.count("bits", 8);
  matrix.group = spec.count("group_size", kMaxWidth);
  if (matrix.bits % 4 != 0 || matrix.group % 2 != 0 || matrix.cols % matrix.group != 0) {
    fail(ErrorKind::kUnsupported, "{}: {}-bit codes in groups of {} are not supported for rows of {}", spec.origin(),
         matrix.bits, matrix.group, matrix.cols);
  }
  matrix.by_group = !scales_by_row_ && !has_rows_for_inputs(spec);
  matrix.codes = integers(name + ".weights", "U8", {matrix.rows, matrix.cols * matrix.bits / 8});
  matrix.floats = floats(name + ".scales", {matrix.plane_rows(), matrix.plane_cols()});
  if (spec.flag("is_symmetric", false)) return;
  matrix.zero_points = integers(name + ".zero_points", "U8", {matrix.plane_rows(), matrix.zero_point_row_bytes()});
}

void LalamoFile::find_signs(const LalamoSettings& spec, const std::string& prefix, LalamoMatrix& matrix) {
  const auto signs = [&](const char* name, uint64_t count) {
    if (count % kGroupCols != 0) {
      fail(ErrorKind::kCorrupt, "{}: a side of {} cannot be rotated in blocks of {}", spec.origin(), count, kGroupCols);
    }
    return integers(prefix + name, "I32", {count});
  };
  const LalamoRotation rotation = read_lalamo_rotation(spec);
  if (has_rows_for_inputs(spec.part("quantization_spec"))) {
    if (rotation.of_inputs) fail(ErrorKind::kUnsupported, "{}: an embedding's tokens are rotated", spec.origin());
    if (rotation.of_outputs) matrix.input_signs = signs("output_signs", matrix.cols);
    return;
  }
  if (rotation.of_inputs) matrix.input_signs = signs("input_signs", matrix.cols);
  if (rotation.of_outputs) matrix.output_signs = signs("output_signs", matrix.rows);
}

void LalamoFile::finish(const ImportPlan& plan) const {
  for (const auto& [name, tensor] : tensors_) {
    if (taken_.contains(name) || plan.is_unneeded(name)) continue;
    fail(ErrorKind::kUnsupported, "{}: tensor {} has no place in the model that config.json describes", origin_,
         tensor.name);
  }
}

}  // namespace coppice
