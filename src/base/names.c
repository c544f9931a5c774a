#include "base/names.h"

const char *const backend_names[] = {"ptx", "cuda", "llvm"};
const char *const recipe_names[] = {"auto", "simt", "wmma", "mma", "wgmma"};
