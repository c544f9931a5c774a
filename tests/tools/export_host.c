/* A program that knows only an export with the prefix p, and the driver. test_export.py writes call.h for it.
 * Usage: export_host M FILE...
 * It puts each file on the GPU, makes the call, writes the files back and prints the call's result. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "p.h"

enum { MAX_FILES = 8, MAX_BYTES = 1 << 24 };

static struct {
    int (*init)(unsigned);
    int (*retain)(void **, int);
    int (*push)(void *);
    int (*allocate)(void *, size_t);
    int (*upload)(void *, const void *, size_t);
    int (*download)(void *, void *, size_t);
} cuda;

static void need(int condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "could not %s\n", what);
        exit(1);
    }
}

static void find(void *function, const char *name, int version)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW),
         *symbol = library ? dlsym(library, "cuGetProcAddress_v2") : NULL;
    int (*get)(const char *, void *, int, uint64_t, int *);
    need(symbol != NULL, "open the driver");
    memcpy(&get, &symbol, sizeof get);
    need(get(name, function, version, 0, NULL) == 0, name);
}

static void *allocate(size_t bytes)
{
    void *memory = NULL;
    need(bytes == 0 || cuda.allocate(&memory, bytes) == 0, "allocate");
    return memory;
}

#include "call.h"

int main(int argc, char **argv)
{
    static char bytes[MAX_BYTES];
    char *buffers[MAX_FILES];
    size_t sizes[MAX_FILES];
    void *context;
    find(&cuda.init, "cuInit", 2000);
    find(&cuda.retain, "cuDevicePrimaryCtxRetain", 7000);
    find(&cuda.push, "cuCtxPushCurrent", 4000);
    find(&cuda.allocate, "cuMemAlloc", 3020);
    find(&cuda.upload, "cuMemcpyHtoD", 3020);
    find(&cuda.download, "cuMemcpyDtoH", 3020);
    need(!cuda.init(0) && !cuda.retain(&context, 0) && !cuda.push(context), "enter a context");
    for (int i = 0; i < argc - 2; i++) {
        FILE *file = fopen(argv[i + 2], "rb");
        sizes[i] = fread(bytes, 1, sizeof bytes, file);
        fclose(file);
        buffers[i] = allocate(sizes[i]);
        need(!sizes[i] || !cuda.upload(buffers[i], bytes, sizes[i]), "upload");
    }

    p_kernels *kernels;
    int error = p_open(&kernels);
    if (!error)
        error = call(kernels, atoi(argv[1]), buffers);
    puts(p_error_string(error));

    for (int i = 0; i < argc - 2; i++) {
        FILE *file = fopen(argv[i + 2], "wb");
        need(!sizes[i] || !cuda.download(bytes, buffers[i], sizes[i]), "download");
        fwrite(bytes, 1, sizes[i], file);
        fclose(file);
    }
    p_close(kernels);
    need(!dlopen("libnvrtc.so.13", RTLD_NOW | RTLD_NOLOAD), "do without NVRTC");
    return 0;
}
