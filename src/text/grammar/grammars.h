#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/token_constraint.h"

namespace coppice {

// Turns reply formats into constraints on one vocabulary, and remembers the last few. Threads may share it, but all
// its constraints must be used by one thread at a time.
class Grammars {
 public:
  // `pieces` has each token's text: none for a token that no grammar may ever allow.
  Grammars(const std::vector<std::string>& pieces, std::vector<TokenId> stop_ids);
  Grammars(const Grammars&) = delete;
  Grammars& operator=(const Grammars&) = delete;
  ~Grammars();

  // `format` is from reply_format. Throws kInvalidArgument if it cannot be compiled.
  std::shared_ptr<TokenConstraint> constrain(const Json& format);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace coppice
