/* LLVM's C interface, opened on first use, which turns LLVM IR into PTX. A test holds the table against
 * LLVM's headers. */
#ifndef RUNTIME_LLVM_H
#define RUNTIME_LLVM_H

#include "base/text.h"

typedef struct LlvmObject *LlvmRef; /* any of its handles */
typedef void (*LlvmHandler)(LlvmRef diagnostic, void *user);

enum { LLVM_OLDEST_MAJOR = 19, LLVM_LAST_SOUGHT_MAJOR = 30 };

enum {
    LLVM_RETURN_STATUS = 2,
    LLVM_SEVERITY_ERROR = 0,
    LLVM_LEVEL_DEFAULT = 2,
    LLVM_RELOCATION_DEFAULT = 0,
    LLVM_CODE_MODEL_DEFAULT = 0,
    LLVM_ASSEMBLY_FILE = 0,
};

/* X(field, LLVM's name, result, parameters) */
#define LLVM_FUNCTIONS(X)                                                                                    \
    X(version, LLVMGetVersion, void, (unsigned *, unsigned *, unsigned *))                                   \
    X(start_target_info, LLVMInitializeNVPTXTargetInfo, void, (void))                                        \
    X(start_target, LLVMInitializeNVPTXTarget, void, (void))                                                 \
    X(start_machine_code, LLVMInitializeNVPTXTargetMC, void, (void))                                         \
    X(start_printer, LLVMInitializeNVPTXAsmPrinter, void, (void))                                            \
    X(free_message, LLVMDisposeMessage, void, (char *))                                                      \
    X(new_context, LLVMContextCreate, LlvmRef, (void))                                                       \
    X(free_context, LLVMContextDispose, void, (LlvmRef))                                                     \
    X(set_handler, LLVMContextSetDiagnosticHandler, void, (LlvmRef, LlvmHandler, void *))                    \
    X(severity, LLVMGetDiagInfoSeverity, int, (LlvmRef))                                                     \
    X(describe, LLVMGetDiagInfoDescription, char *, (LlvmRef))                                               \
    X(new_buffer, LLVMCreateMemoryBufferWithMemoryRange, LlvmRef, (const char *, size_t, const char *, int)) \
    X(buffer_start, LLVMGetBufferStart, const char *, (LlvmRef))                                             \
    X(buffer_size, LLVMGetBufferSize, size_t, (LlvmRef))                                                     \
    X(free_buffer, LLVMDisposeMemoryBuffer, void, (LlvmRef))                                                 \
    X(parse, LLVMParseIRInContext, int, (LlvmRef, LlvmRef, LlvmRef *, char **))                              \
    X(verify, LLVMVerifyModule, int, (LlvmRef, int, char **))                                                \
    X(find_target, LLVMGetTargetFromTriple, int, (const char *, LlvmRef *, char **))                         \
    X(new_machine, LLVMCreateTargetMachine, LlvmRef,                                                         \
      (LlvmRef, const char *, const char *, const char *, int, int, int))                                    \
    X(free_machine, LLVMDisposeTargetMachine, void, (LlvmRef))                                               \
    X(emit, LLVMTargetMachineEmitToMemoryBuffer, int, (LlvmRef, LlvmRef, int, char **, LlvmRef *))

/* Its version and file. TG_ERROR_UNAVAILABLE names the cause and the cure. */
tg_status llvm_probe(const char **description);

typedef struct LlvmRequest {
    const char *name;
    const char *source;
    const char *arch; /* such as "sm_90a" */
    int ptx_version;  /* times ten */
} LlvmRequest;

/* Through the disk cache. The PTX lives in the arena. */
tg_status llvm_compile(Arena *arena, const LlvmRequest *request, const char **ptx, tg_origin *origin);

#endif
