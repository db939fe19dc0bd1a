#include "base/system.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <vector>

#include "base/platform.h"
#include "base/windows/win32.h"
// It needs windows.h.
#include <psapi.h>

namespace coppice {
namespace {

MEMORYSTATUSEX memory_status() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  ::GlobalMemoryStatusEx(&status);
  return status;
}

// That of the job, which is what a container is on Windows.
uint64_t job_memory_limit() {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION job{};
  ::QueryInformationJobObject(nullptr, JobObjectExtendedLimitInformation, &job, sizeof job, nullptr);
  const DWORD limits = job.BasicLimitInformation.LimitFlags;
  uint64_t limit = INT64_MAX;
  if ((limits & JOB_OBJECT_LIMIT_JOB_MEMORY) != 0) limit = job.JobMemoryLimit;
  if ((limits & JOB_OBJECT_LIMIT_PROCESS_MEMORY) != 0) limit = std::min<uint64_t>(limit, job.ProcessMemoryLimit);
  return limit;
}

// How many physical cores there are of each class. The fastest class is the highest.
std::map<int, int> cores_by_class() {
  DWORD size = 0;
  ::GetLogicalProcessorInformationEx(RelationProcessorCore, nullptr, &size);
  std::vector<std::byte> bytes(size);
  const auto core_at = [&](size_t at) {
    return reinterpret_cast<SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX*>(&bytes[at]);
  };
  std::map<int, int> cores;
  if (size == 0 || !::GetLogicalProcessorInformationEx(RelationProcessorCore, core_at(0), &size)) return cores;
  for (size_t at = 0; at < size; at += core_at(at)->Size) {
    cores[reinterpret_cast<const BYTE*>(&core_at(at)->Processor)[1]] += 1;  // Older headers do not name the field.
  }
  return cores;
}

std::string machine_setting(const wchar_t* key, const wchar_t* name) {
  std::array<wchar_t, 256> text{};
  DWORD size = sizeof text;
  ::RegGetValueW(HKEY_LOCAL_MACHINE, key, name, RRF_RT_REG_SZ, nullptr, text.data(), &size);
  std::string value = win32::narrow(text.data());
  return value.erase(value.find_last_not_of(' ') + 1);
}

}  // namespace

// A pass would wait for its slowest thread, so slower cores are left out while enough remain to keep the memory busy.
int available_cpus() {
  constexpr int kFewestThreads = 4;
  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  ::GetProcessAffinityMask(::GetCurrentProcess(), &own, &all);
  const int allowed =
      own != all ? std::popcount(own) : static_cast<int>(::GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
  const std::map<int, int> classes = cores_by_class();
  int cores = 0;
  for (auto kind = classes.rbegin(); kind != classes.rend() && cores < kFewestThreads; ++kind) cores += kind->second;
  return std::clamp(allowed, 1, std::max(cores, kFewestThreads));
}

std::string processor_name() {
  return machine_setting(L"HARDWARE\\DESCRIPTION\\System\\CentralProcessor\\0", L"ProcessorNameString");
}

std::string system_name() {
  const bool is_wine = ::GetProcAddress(::GetModuleHandleW(L"ntdll.dll"), "wine_get_version") != nullptr;
  return fmt::format("Windows build {} on x86_64{}",
                     machine_setting(L"SOFTWARE\\Microsoft\\Windows NT\\CurrentVersion", L"CurrentBuildNumber"),
                     is_wine ? ", under wine" : "");
}

uint64_t available_memory() { return std::min<uint64_t>(memory_status().ullTotalPhys, job_memory_limit()); }

// Windows refuses memory that it could not back with RAM or its page file, whether or not that is ever touched.
int64_t spare_memory() {
  constexpr int64_t kMargin = int64_t{256} << 20;
  const MEMORYSTATUSEX status = memory_status();
  PROCESS_MEMORY_COUNTERS own{};
  ::GetProcessMemoryInfo(::GetCurrentProcess(), &own, sizeof own);
  const auto in_job = static_cast<int64_t>(job_memory_limit() - own.PagefileUsage);
  return std::min(static_cast<int64_t>(std::min(status.ullAvailPhys, status.ullAvailPageFile)), in_job) - kMargin;
}

}  // namespace coppice
