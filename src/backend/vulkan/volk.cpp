// Compiles volk here, since not every system's package of it can go into a shared library.
#define VOLK_IMPLEMENTATION
#include <volk.h>
