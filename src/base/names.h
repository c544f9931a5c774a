/* The words for a config's choices in flags, tuning files and messages. */
#ifndef BASE_NAMES_H
#define BASE_NAMES_H

#include "tilegen.h"

extern const char *const backend_names[TG_BACKEND_LLVM + 1];
extern const char *const recipe_names[TG_RECIPE_WGMMA + 1];

#endif
