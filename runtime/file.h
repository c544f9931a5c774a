/* Whole files, read into memory and replaced in one step. Each function returns 0 or an errno value. */
#ifndef RUNTIME_FILE_H
#define RUNTIME_FILE_H

#include <sys/stat.h>

#include "base/common.h"

/* Never blocks on a pipe: anything but a regular file gives EINVAL, and a larger one EFBIG. A NUL follows the
 * bytes, which the caller frees. `facts` gives their number. */
int file_read(const char *path, size_t max_bytes, char **bytes, struct stat *facts);

/* Writes PATH.XXXXXX.tmp and renames it, so that a reader sees the old file or the new. */
int file_replace(const char *path, const void *bytes, size_t size, mode_t mode);

/* The same, and a power cut too leaves the old file or the new. It waits for the disk. */
int file_replace_durably(const char *path, const void *bytes, size_t size, mode_t mode);

/* mkdir -p, for the user alone. */
int folder_create(const char *path);

#endif
