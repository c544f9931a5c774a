/* Libraries, kernels and tensor maps. */
#include <elf.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/file.h"
#include "runtime/hash.h"
#include "state.h"

enum { DEFAULT_SHARED_LIMIT = 48 << 10, MAX_FILE_BYTES = 64 << 20 };

static struct DriverKernel *_Atomic kernels; /* all of them, since tilegen unloads none */

static size_t cubin_size(const char *cubin)
{
    Elf64_Ehdr header;
    memcpy(&header, cubin, sizeof header);
    size_t sections_end = header.e_shoff + (size_t)header.e_shnum * header.e_shentsize;
    size_t segments_end = header.e_phoff + (size_t)header.e_phnum * header.e_phentsize;
    return sections_end > segments_end ? sections_end : segments_end;
}

/* The caller frees it. */
static char *find_dumped_ptx(const char *cubin, size_t size)
{
    char path[PATH_MAX], *ptx = NULL, *bytes;
    const char *folder = getenv(getenv("STANDIN_CUDA_DUMPS") ? "STANDIN_CUDA_DUMPS" : "TILEGEN_DUMP_DIR");
    glob_t cubins;
    struct stat facts;
    snprintf(path, sizeof path, "%s/*.cubin", folder ? folder : "");
    if (!folder || glob(path, 0, NULL, &cubins) != 0)
        return NULL;
    for (size_t i = 0; i < cubins.gl_pathc && !ptx; i++) {
        const char *name = cubins.gl_pathv[i];
        snprintf(path, sizeof path, "%.*s.ptx", (int)(strrchr(name, '.') - name), name);
        if (file_read(name, MAX_FILE_BYTES, &bytes, &facts) == 0 && (size_t)facts.st_size >= size &&
            memcmp(bytes, cubin, size) == 0)
            file_read(path, MAX_FILE_BYTES, &ptx, &facts);
        free(bytes);
    }
    globfree(&cubins);
    return ptx;
}

/* A graph copies a launch's parameters, so it needs their sizes: of ".u64 name" or ".align 64 .b8 name[128]".
 */
static void measure_parameters(struct DriverKernel *kernel, const char *ptx)
{
    const char *cursor = strstr(ptx, ".entry"), *body = cursor ? strchr(cursor, '{') : NULL;
    while (body && (cursor = strstr(cursor + 1, ".param")) && cursor < body) {
        const char *end = cursor + strcspn(cursor, ",)[");
        kernel->parameter_bytes[kernel->parameter_count++] =
            (int)(*end == '[' ? strtol(end + 1, NULL, 10)
                              : strtol(strpbrk(cursor, "123456789"), NULL, 10) / 8);
    }
}

static DriverResult load_ptx(struct DriverKernel *kernel, const char *ptx)
{
    measure_parameters(kernel, ptx);
    return leave_simulator(
        enter_simulator(0)->library_load(&kernel->simulated_library, ptx, NULL, NULL, 0, NULL, NULL, 0));
}

static DriverResult load_cubin(struct DriverKernel *kernel, const char *cubin)
{
    char *ptx = find_dumped_ptx(cubin, cubin_size(cubin));
    DriverResult result =
        ptx ? load_ptx(kernel, ptx)
            : refuse(DRIVER_NOT_SUPPORTED, "the stand-in found no PTX for this cubin in TILEGEN_DUMP_DIR");
    free(ptx);
    return result;
}

DriverResult standin_library_load(DriverLibrary *library, const void *image, int *options, void **values,
                                  unsigned count, int *library_options, void **library_values,
                                  unsigned library_count)
{
    (void)options, (void)values, (void)count, (void)library_options, (void)library_values,
        (void)library_count;
    BEGIN_CALL();
    CHECK(check_safe_for_captures());
    struct DriverKernel loaded = {.from_cubin = memcmp(image, ELFMAG, SELFMAG) == 0,
                                  .shared_limits = {DEFAULT_SHARED_LIMIT, DEFAULT_SHARED_LIMIT}};
    if (!standin_cuda.idle)
        CHECK(loaded.from_cubin ? load_cubin(&loaded, image) : load_ptx(&loaded, image));
    loaded.microseconds =
        100 + (double)(hash_bytes(image, loaded.from_cubin ? cubin_size(image) : strlen(image)).low % 1000);
    struct DriverKernel *kernel = malloc(sizeof loaded);
    *kernel = loaded;
    kernel->next = atomic_exchange(&kernels, kernel);
    standin_cuda.loads++;
    standin_cuda.live_libraries++;
    *library = (DriverLibrary)kernel;
    return DRIVER_OK;
}

DriverResult standin_library_unload(DriverLibrary library)
{
    struct DriverKernel *kernel = (struct DriverKernel *)library;
    DriverLibrary simulated = kernel->simulated_library;
    kernel->simulated_library = NULL;
    kernel->simulated = NULL;
    standin_cuda.live_libraries--;
    return simulated ? leave_simulator(enter_simulator(0)->library_unload(simulated)) : DRIVER_OK;
}

DriverResult standin_library_kernel(DriverKernel *kernel, DriverLibrary library, const char *name)
{
    BEGIN_CALL();
    *kernel = (DriverKernel)library;
    if (!(*kernel)->simulated_library)
        return DRIVER_OK;
    return leave_simulator(
        enter_simulator(0)->library_kernel(&(*kernel)->simulated, (*kernel)->simulated_library, name));
}

DriverResult standin_kernel_function(DriverFunction *function, DriverKernel kernel)
{
    int ordinal;
    CHECK(begin_context_call(&ordinal));
    *function = (DriverFunction)kernel;
    return check_safe_for_captures();
}

DriverResult standin_kernel_set_attribute(int attribute, int value, DriverKernel kernel, int ordinal)
{
    BEGIN_CALL();
    const Driver *simulator = enter_simulator(ordinal);
    if (attribute == FUNCTION_DYNAMIC_SHARED_BYTES)
        kernel->shared_limits[ordinal] = value;
    return leave_simulator(kernel->simulated
                               ? simulator->kernel_set_attribute(attribute, value, kernel->simulated, 0)
                               : DRIVER_OK);
}

DriverResult standin_blocks_per_sm(int *count, DriverFunction function, int threads, size_t shared_bytes)
{
    int ordinal;
    DriverKernel simulated = ((DriverKernel)function)->simulated;
    CHECK(begin_context_call(&ordinal));
    *count = 1;
    return simulated ? leave_simulator(enter_simulator(ordinal)->blocks_per_sm(
                           count, (DriverFunction)simulated, threads, shared_bytes))
                     : DRIVER_OK;
}

DriverResult standin_active_clusters(int *count, DriverFunction function, const LaunchConfig *config)
{
    int ordinal;
    DriverKernel simulated = ((DriverKernel)function)->simulated;
    CHECK(begin_context_call(&ordinal));
    *count = 1;
    return simulated ? leave_simulator(enter_simulator(ordinal)->active_clusters(
                           count, (DriverFunction)simulated, config))
                     : DRIVER_OK;
}

DriverResult standin_encode_tensor_map(TensorMap *map, int type, uint32_t rank, void *address,
                                       const uint64_t *extents, const uint64_t *strides, const uint32_t *box,
                                       const uint32_t *steps, int interleave, int swizzle, int promotion,
                                       int fill)
{
    BEGIN_CALL();
    standin_cuda.encodings++;
    return leave_simulator(enter_simulator(0)->encode_tensor_map(
        map, type, rank, address, extents, strides, box, steps, interleave, swizzle, promotion, fill));
}

DriverResult standin_move_tensor_map(TensorMap *map, void *address)
{
    BEGIN_CALL();
    return leave_simulator(enter_simulator(0)->move_tensor_map(map, address));
}
