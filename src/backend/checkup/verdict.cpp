#include "backend/checkup/verdict.h"

#include <sstream>

#include "base/error.h"
#include "format/cache_files.h"

namespace coppice {
namespace {

// The file holds the speed and any failure. During a checkup it holds one of these for each that has not ended instead,
// since a driver may crash the process. One might be a user's Ctrl-C, or that of another process.
constexpr char kUnfinished = '?';
constexpr size_t kMostUnfinished = 3;

std::string verdict_file(const DeviceInfo& gpu) { return fmt::format("verdict-{:016x}", gpu.identity); }

Verdict verdict_on(const DeviceInfo& gpu, const DeviceInfo& host) {
  const std::string kept = read_cached(verdict_file(gpu));
  std::istringstream fields(kept);
  fields.imbue(std::locale::classic());
  if (Verdict verdict; fields >> verdict.speed_over_host) {
    std::getline(fields >> std::ws, verdict.failure);
    return verdict;
  }
  if (kept.size() >= kMostUnfinished) return {"the program ended each time that it was checked"};

  write_cached(verdict_file(gpu), kept + kUnfinished);
  try {
    const Checkup own = examine(gpu);
    Checkup hosts;
    if (own.token_seconds > 0) time_layers(*host.make_backend(host), hosts);
    return record_verdict(gpu, own, hosts);
  } catch (...) {
    write_cached(verdict_file(gpu), kept);  // It may have room another time.
    throw;
  }
}

}  // namespace

Checkup examine(const DeviceInfo& device) {
  const std::unique_ptr<Backend> backend = device.make_backend(device);
  Checkup checkup{check_kernels(*backend)};
  if (checkup.first_failure().empty() && !device.is_software) time_layers(*backend, checkup);
  return checkup;
}

Verdict record_verdict(const DeviceInfo& gpu, const Checkup& own, const Checkup& hosts) {
  Verdict verdict{own.first_failure(), own.token_seconds > 0 && hosts.token_seconds > 0 ? own.speed_over(hosts) : 0};
  if (gpu.identity != 0)
    write_cached(verdict_file(gpu), fmt::format("{} {}", verdict.speed_over_host, verdict.failure));
  return verdict;
}

bool has_verdict(const DeviceInfo& gpu) {
  return read_cached(verdict_file(gpu)).find_first_not_of(kUnfinished) != std::string::npos;
}

void check_fitness(const DeviceInfo& gpu, const DeviceInfo& host, bool was_asked_for) {
  const Verdict verdict = verdict_on(gpu, host);
  if (!verdict.failure.empty()) {
    fail(ErrorKind::kUnsupported, "the {} failed its checks ({}); `coppice doctor` runs them again", gpu.name,
         verdict.failure);
  }
  if (!was_asked_for && verdict.speed_over_host < 1) {
    fail(ErrorKind::kUnsupported, "the {} has {:.0f}% of the CPU's speed", gpu.name, 100 * verdict.speed_over_host);
  }
}

}  // namespace coppice
