#pragma once

#include "cli/options.h"

namespace coppice::cli {

// Each reports failure by throwing.
void pull_command(const Options& options);
void catalogue_command(const Options& options);
void list_command(const Options& options);
void devices_command(const Options& options);
void doctor_command(const Options& options);
void show_command(const Options& options);
void verify_command(const Options& options);
void rm_command(const Options& options);
void run_command(const Options& options);
void chat_command(const Options& options);
void serve_command(const Options& options);
void app_command(const Options& options);
void ps_command(const Options& options);
void bench_command(const Options& options);
void eval_command(const Options& options);

}  // namespace coppice::cli
