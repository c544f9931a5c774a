/* What lowering a module gave, kept in the disk cache. With it a process finds the cubin and launches it, and
 * neither lowers nor prints. Only the build that wrote an outline reads it. */
#ifndef API_OUTLINE_H
#define API_OUTLINE_H

#include "codegen/signature.h"
#include "runtime/hash.h"

typedef struct Outline {
    Signature signature;
    int ptx_version;
    Hash source; /* of the text for NVRTC */
} Outline;

/* `key` covers the module and all that it is lowered with. False for a miss, whatever the cause. */
bool outline_read(Arena *arena, Hash key, const Module *tiles, Outline *outline);
void outline_write(Hash key, const char *arch, const Outline *outline);

#endif
