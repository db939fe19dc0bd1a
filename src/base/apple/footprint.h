#pragma once

#include <mach/mach.h>

#include <cstdint>

namespace coppice {

// The bytes that the system holds against this process.
inline int64_t own_footprint() {
  task_vm_info_data_t info{};
  mach_msg_type_number_t count = TASK_VM_INFO_COUNT;
  ::task_info(mach_task_self(), TASK_VM_INFO, reinterpret_cast<task_info_t>(&info), &count);
  return static_cast<int64_t>(info.phys_footprint);
}

}  // namespace coppice
