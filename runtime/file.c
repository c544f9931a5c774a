#include "runtime/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static int read_open_file(int file, size_t max_bytes, char **bytes, struct stat *facts)
{
    if (fstat(file, facts) != 0)
        return errno;
    if (!S_ISREG(facts->st_mode))
        return S_ISDIR(facts->st_mode) ? EISDIR : EINVAL;
    size_t size = (size_t)facts->st_size;
    if (size > max_bytes)
        return EFBIG;
    char *buffer = malloc(size + 1);
    if (!buffer)
        return ENOMEM;
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(read(file, buffer + done, size - done));
        if (count <= 0) {
            int error = count < 0 ? errno : EIO;
            free(buffer);
            return error;
        }
        done += (size_t)count;
    }
    buffer[size] = '\0';
    *bytes = buffer;
    return 0;
}

int file_read(const char *path, size_t max_bytes, char **bytes, struct stat *facts)
{
    *bytes = NULL;
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    if (file < 0)
        return errno;
    int error = read_open_file(file, max_bytes, bytes, facts);
    close(file);
    return error;
}

static int write_all(int file, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(write(file, bytes + done, size - done));
        if (count <= 0)
            return count < 0 ? errno : EIO;
        done += (size_t)count;
    }
    return 0;
}

static int replace(const char *path, const void *bytes, size_t size, mode_t mode, bool durable)
{
    struct rlimit limit; /* a write beyond it would raise SIGXFSZ */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return EFBIG;
    char temporary[PATH_MAX];
    if (snprintf(temporary, sizeof temporary, "%s.XXXXXX.tmp", path) >= PATH_MAX)
        return ENAMETOOLONG;
    int file = mkostemps(temporary, sizeof ".tmp" - 1, O_CLOEXEC);
    if (file < 0)
        return errno;
    (void)fchmod(file, mode); /* some file systems have no modes */
    int error = write_all(file, bytes, size);
    if (!error && durable && fsync(file) != 0)
        error = errno;
    if (close(file) != 0 && !error)
        error = errno;
    if (!error && rename(temporary, path) != 0)
        error = errno;
    if (error)
        unlink(temporary);
    return error;
}

int file_replace(const char *path, const void *bytes, size_t size, mode_t mode)
{
    return replace(path, bytes, size, mode, false);
}

int file_replace_durably(const char *path, const void *bytes, size_t size, mode_t mode)
{
    return replace(path, bytes, size, mode, true);
}

int folder_create(const char *path)
{
    char partial[PATH_MAX];
    if (snprintf(partial, sizeof partial, "%s/", path) >= PATH_MAX)
        return ENAMETOOLONG;
    for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(partial, F_OK) != 0 && mkdir(partial, S_IRWXU) != 0 && errno != EEXIST)
            return errno;
        *slash = '/';
    }
    return 0;
}
