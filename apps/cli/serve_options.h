#pragma once

#include "cli/option_table.h"

// The options of `serve` and `app`, beside generation_options.
namespace coppice::cli {

// How the server is reached. `ps` takes these too.
std::vector<OptionSpec> address_options(Options& options);
// Those, and all others that are for the server as a whole.
std::vector<OptionSpec> server_options(Options& options);
// Those that may differ from one of its models to the next.
std::vector<OptionSpec> served_model_options(Options& options);
OptionSpec alias_option(Options& options);

// That of --api-key, or else of the environment. Empty if there is none.
std::string api_key_in_force(const Options& options);

}  // namespace coppice::cli
