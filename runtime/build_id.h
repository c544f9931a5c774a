#ifndef RUNTIME_BUILD_ID_H
#define RUNTIME_BUILD_ID_H

#include "runtime/hash.h"

/* Identifies the library or program that this code is linked into. False if the linker gave it no build ID.
 */
bool build_id(Hash *id);

#endif
