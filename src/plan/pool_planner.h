#pragma once

#include "model/footprint.h"
#include "plan/memory_plan.h"
#include "plan/stored_model.h"

namespace coppice {

// What is to be run. All of it must outlive the planners.
struct PlanRequest {
  const StoredModel& target;
  const StoredModel* draft;
  const PlanOptions& options;

  // The trained drafter that will be loaded, if any.
  const DrafterSpec* trained_drafter() const;
  // Whether it may have another vocabulary.
  bool has_foreign_drafter() const {
    return draft != nullptr && !draft->info.is_drafter && draft->tokenizer_bytes != target.tokenizer_bytes;
  }
};

// Counts what a run of the target's layers needs on one device. The run that ends the model has the drafter too.
class PoolPlanner {
 public:
  // `prefill_rows` are those of a prompt's pass, which the last stage's device decides.
  PoolPlanner(const PlanRequest& request, const DeviceInfo& device, LayerRange layers, int prefill_rows);

  // With as few slots as will do, if it streams.
  MemoryPlan least(int context, bool streams = false) const;
  uint64_t state_bytes(int context) const;
  // Gives a plan from `least` what is left of that budget. `is_limit` says that the user set it.
  void share_out(MemoryPlan& plan, uint64_t budget, bool is_limit) const;

  bool has_experts() const { return base_.expert_count > 0; }
  uint64_t bytes_for_all_slots() const { return round_up(base_.expert_count, slab_slots()) * slot_bytes_; }
  // What the process needs of the host's memory beside any backend's buffers.
  uint64_t host_program_bytes(int context) const;

 private:
  void add_drafter();
  uint64_t draft_state_bytes(int context) const;
  int slab_slots() const;

  const PlanRequest& request_;
  const ModelSpec& spec_;
  const DeviceInfo& device_;
  Footprint footprint_;
  int prefill_rows_;
  bool is_last_;
  MemoryPlan base_;
  Workload workload_;
  uint64_t slot_bytes_ = 0;
  int fewest_slots_ = 0;
};

}  // namespace coppice
