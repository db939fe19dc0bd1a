#include "model/families/common.h"
#include "model/families/families.h"

namespace coppice {

FamilyModel describe_llama(const Config& config) { return {read_plain_decoder(config, read_attention(config))}; }

}  // namespace coppice
