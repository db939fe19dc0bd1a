#pragma once

#include <map>
#include <set>

#include "model/families/lalamo_settings.h"
#include "model/family.h"
#include "store/import/lalamo_matrix.h"

namespace coppice {

// The header of a model.safetensors that lalamo wrote. Names are those of plan_lalamo_import, whatever the version.
class LalamoFile {
 public:
  // `input` is the file's number in the ranges that it gives.
  LalamoFile(SourceFile& file, std::string origin, size_t input);

  const std::string& origin() const { return origin_; }
  bool has(const std::string& name) const { return tensors_.contains(name); }

  // These check the types and the shapes. Only a table of embeddings may have a row for each of its inputs.
  LalamoFloats floats(const std::string& name, const std::vector<uint64_t>& shape);
  LalamoMatrix matrix(const std::string& name, uint64_t rows, uint64_t cols, bool is_table);

  // Throws if there is a tensor that was not asked for, and that the plan does not know to be of no use.
  void finish(const ImportPlan& plan) const;

 private:
  const SafetensorsTensor& take(const std::string& name, const std::vector<uint64_t>& shape);
  SourceRange integers(const std::string& name, std::string_view type, const std::vector<uint64_t>& shape);
  SourceRange range_of(const SafetensorsTensor& tensor) const;
  void find_values(const LalamoSettings& spec, const std::string& name, bool is_table, LalamoMatrix& matrix);
  void find_signs(const LalamoSettings& spec, const std::string& prefix, LalamoMatrix& matrix);
  bool has_scales_by_row() const;

  std::string origin_;
  size_t input_;
  std::map<std::string, SafetensorsTensor> tensors_;
  std::map<std::string, std::string> specs_;  // JSON that says how a matrix is stored.
  std::set<std::string> taken_;
  bool scales_by_row_ = false;
};

}  // namespace coppice
