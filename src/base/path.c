#include "base/path.h"

#include <libgen.h>
#include <limits.h>
#include <unistd.h>

enum { MOST_LINKS = 40 }; /* as in Linux, so that opening what is left of a loop fails */

const char *path_folder(Arena *arena, const char *path)
{
    return dirname(arena_format(arena, "%s", path));
}

bool path_names_no_file(const char *path)
{
    return !*path || path[strlen(path) - 1] == '/';
}

const char *path_follow_links(Arena *arena, const char *path)
{
    char target[PATH_MAX];
    for (int i = 0, length; i < MOST_LINKS && (length = (int)readlink(path, target, sizeof target)) > 0; i++)
        path = *target == '/' ? arena_format(arena, "%.*s", length, target)
                              : arena_format(arena, "%s/%.*s", path_folder(arena, path), length, target);
    return path;
}
