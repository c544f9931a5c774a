/* Where a file is to be written. */
#ifndef BASE_PATH_H
#define BASE_PATH_H

#include "base/arena.h"

const char *path_folder(Arena *arena, const char *path);

/* By its form alone: it is empty or ends in a slash. */
bool path_names_no_file(const char *path);

/* The file that a link leads to, which need not exist yet. Replacing that keeps the link. */
const char *path_follow_links(Arena *arena, const char *path);

#endif
