// probe_store SOURCE [q4|q8|f16 [NAME [random]]] pulls into $COPPICE_HOME and prints the packed file's path.
#include "store/store.h"

#include <cstdio>

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  try {
    coppice::PullOptions options;
    if (argc > 2) options.quant = coppice::parse_encoding(argv[2]);
    if (argc > 3) options.name = argv[3];
    options.random_weights = argc > 4;
    std::puts(coppice::Store().pull(argv[1], options).path.c_str());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
