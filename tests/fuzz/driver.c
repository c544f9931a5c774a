/* Stands in for libFuzzer in ordinary builds: runs a target on each seed, then on mutations that are the same
 * on every run. The input under way is kept in a file, which stays behind if the target crashes. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/common.h"
#include "fuzz.h"

enum { MAX_INPUT_BYTES = 1 << 18, MAX_PIECE_BYTES = 64, MAX_MUTATIONS = 4 };

typedef struct Input {
    size_t size;
    uint8_t bytes[MAX_INPUT_BYTES];
} Input;

static size_t random_below(size_t limit)
{
    static unsigned short state[3] = {1, 2, 3};
    return (size_t)nrand48(state) % limit;
}

static void read_seed(const char *path, Input *seed)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        err(2, "%s", path);
    seed->size = fread(seed->bytes, 1, sizeof seed->bytes, file);
    if (!feof(file))
        errx(2, "%s is not a file of under %d bytes", path, MAX_INPUT_BYTES);
    fclose(file);
}

static void splice_bytes(Input *input, size_t at, size_t removed, const void *added, size_t added_size)
{
    if (removed > input->size - at)
        removed = input->size - at;
    if (input->size - removed + added_size > sizeof input->bytes)
        return;
    memmove(input->bytes + at + added_size, input->bytes + at + removed, input->size - at - removed);
    memcpy(input->bytes + at, added, added_size);
    input->size += added_size - removed;
}

static void mutate(Input *input, const Input *donor)
{
    static const char *const edges[] = {"0",     "-1", "65536", "2147483648", "9223372036854775807",
                                        "1e999", "\n"};
    size_t at = random_below(input->size + 1);
    size_t from = random_below(donor->size + 1);
    size_t piece = (size_t)min_int((int)random_below(MAX_PIECE_BYTES), (int)(donor->size - from));
    const char *edge = edges[random_below(COUNT_OF(edges))];
    uint8_t byte = (uint8_t)random_below(256);
    switch (random_below(7)) {
    case 0:
        splice_bytes(input, at, 1, &byte, 1);
        break;
    case 1:
        splice_bytes(input, at, 1, donor->bytes + from, piece > 0);
        break;
    case 2:
        splice_bytes(input, at, 1, edge, strlen(edge));
        break;
    case 3:
        splice_bytes(input, at, piece, "", 0);
        break;
    case 4:
        splice_bytes(input, at, 0, donor->bytes + from, piece);
        break;
    case 5:
        splice_bytes(input, at, piece, donor->bytes + from, piece);
        break;
    default:
        input->size = at;
    }
}

static void run(const Input *input, int record)
{
    if (pwrite(record, input->bytes, input->size, 0) < 0 || ftruncate(record, (off_t)input->size) < 0)
        err(2, "cannot record the input");
    /* An exact copy, so that AddressSanitizer sees a read past its end. */
    uint8_t *copy = malloc(input->size ? input->size : 1);
    if (!copy)
        err(2, "cannot copy the input");
    memcpy(copy, input->bytes, input->size);
    LLVMFuzzerTestOneInput(copy, input->size);
    free(copy);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: %s SEED-FOLDER ROUNDS", argv[0]);
    long rounds = strtol(argv[2], NULL, 10);

    char record_name[256];
    snprintf(record_name, sizeof record_name, "%s.last-input", program_invocation_short_name);
    int record = open(record_name, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (record < 0)
        err(2, "%s", record_name);
    fprintf(stderr, "a crash leaves its input in %s\n", record_name);

    char pattern[4096];
    snprintf(pattern, sizeof pattern, "%s/*", argv[1]);
    glob_t paths;
    if (glob(pattern, 0, NULL, &paths) != 0)
        errx(2, "%s holds no seeds", argv[1]);
    size_t seed_count = paths.gl_pathc;
    Input *seeds = calloc(seed_count, sizeof *seeds);
    if (!seeds)
        err(2, "cannot hold the seeds");
    for (size_t i = 0; i < seed_count; i++) {
        read_seed(paths.gl_pathv[i], &seeds[i]);
        run(&seeds[i], record);
    }

    static Input input;
    for (long round = 0; round < rounds; round++) {
        const Input *seed = &seeds[random_below(seed_count)];
        input.size = seed->size;
        memcpy(input.bytes, seed->bytes, seed->size);
        for (size_t left = 1 + random_below(MAX_MUTATIONS); left > 0; left--)
            mutate(&input, &seeds[random_below(seed_count)]);
        run(&input, record);
    }

    printf("%zu seeds and %ld mutations ran\n", seed_count, rounds);
    free(seeds);
    globfree(&paths);
    close(record);
    return unlink(record_name) != 0;
}
