/* A stand-in NVRTC, for tests of the caches. Its "cubin" is the source itself. Words in the source steer it:
 * REFUSE fails the compile, and HOLD keeps it going for as long as the file STANDIN_NVRTC_HOLD exists. */
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int nvrtcVersion(int *major, int *minor)
{
    *major = 13;
    *minor = 0;
    return 0;
}

int nvrtcCreateProgram(char **program, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *header_names)
{
    (void)name, (void)header_count, (void)headers, (void)header_names;
    *program = strdup(source);
    return 0;
}

int nvrtcDestroyProgram(char **program)
{
    free(*program);
    return 0;
}

int nvrtcCompileProgram(const char *program, int option_count, const char *const *options)
{
    bool spares_stack_limit = false; /* which NVRTC otherwise changes for the whole process */
    for (int i = 0; i < option_count; i++)
        spares_stack_limit |= strcmp(options[i], "--modify-stack-limit=false") == 0;
    if (!spares_stack_limit)
        abort();
    const char *hold = getenv("STANDIN_NVRTC_HOLD");
    if (strstr(program, "HOLD") && hold) {
        close(open(hold, O_WRONLY | O_CREAT, 0600));
        while (access(hold, F_OK) == 0)
            usleep(1000);
    }
    return strstr(program, "REFUSE") ? 6 : 0;
}

int nvrtcGetCUBINSize(const char *program, size_t *size)
{
    *size = strlen(program) + 1;
    return 0;
}

int nvrtcGetCUBIN(const char *program, char *cubin)
{
    memcpy(cubin, program, strlen(program) + 1);
    return 0;
}

int nvrtcGetPTXSize(const char *program, size_t *size)
{
    return nvrtcGetCUBINSize(program, size);
}

int nvrtcGetPTX(const char *program, char *ptx)
{
    return nvrtcGetCUBIN(program, ptx);
}

int nvrtcGetProgramLogSize(const char *program, size_t *size)
{
    (void)program;
    return nvrtcGetCUBINSize("the stand-in's log", size);
}

int nvrtcGetProgramLog(const char *program, char *log)
{
    (void)program;
    return nvrtcGetCUBIN("the stand-in's log", log);
}
