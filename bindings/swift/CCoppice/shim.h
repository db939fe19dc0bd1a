#include <coppice/coppice.h>
