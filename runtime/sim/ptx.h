/* A PTX module, parsed and decoded. Every operand is a register: constants, special registers and the
 * addresses of variables are registers that are filled before a warp starts. */
#ifndef RUNTIME_SIM_PTX_H
#define RUNTIME_SIM_PTX_H

#include "base/arena.h"

enum { WARP_LANES = 32, MAX_OPERANDS = 8, MAX_TYPES = 4 };

/* Cards keep the first KiB of shared memory for themselves. A block's rank stands above the offset. */
enum { SHARED_START = 1024, SHARED_RANK_SHIFT = 24 };

/* X(name, spelling, bits) */
/* clang-format off */
#define PTX_TYPES(X) \
    X(B8, "b8", 8) X(B16, "b16", 16) X(B32, "b32", 32) X(B64, "b64", 64) \
    X(U8, "u8", 8) X(U16, "u16", 16) X(U32, "u32", 32) X(U64, "u64", 64) \
    X(S8, "s8", 8) X(S16, "s16", 16) X(S32, "s32", 32) X(S64, "s64", 64) \
    X(F16, "f16", 16) X(BF16, "bf16", 16) X(E4M3, "e4m3", 8) X(E5M2, "e5m2", 8) \
    X(F16X2, "f16x2", 32) X(BF16X2, "bf16x2", 32) X(E4M3X2, "e4m3x2", 16) X(E5M2X2, "e5m2x2", 16) \
    X(TF32, "tf32", 32) X(F32, "f32", 32) X(F64, "f64", 64) X(PRED, "pred", 1)
/* clang-format on */

typedef enum PtxType {
#define X(name, spelling, bits) PTX_##name,
    PTX_TYPES(X)
#undef X
        PTX_NO_TYPE
} PtxType;

static inline int ptx_bits(PtxType type)
{
#define X(name, spelling, bits) bits,
    static const uint8_t widths[] = {PTX_TYPES(X) 64};
#undef X
    return widths[type];
}

static inline bool ptx_is_signed(PtxType type)
{
    return type >= PTX_S8 && type <= PTX_S64;
}

static inline bool ptx_is_float(PtxType type)
{
    return type >= PTX_F16 && type <= PTX_F64;
}

static inline bool ptx_is_pair(PtxType type)
{
    return type >= PTX_F16X2 && type <= PTX_E5M2X2;
}

/* The type of each half of a pair, or the type itself. */
static inline PtxType ptx_element(PtxType type)
{
    return ptx_is_pair(type) ? (PtxType)(type - PTX_F16X2 + PTX_F16) : type;
}

/* Sets of types. */
#define TYPE(name) (1u << PTX_##name)
#define BIT_TYPES (TYPE(B16) | TYPE(B32) | TYPE(B64))
#define INTEGER_TYPES (TYPE(U16) | TYPE(U32) | TYPE(U64) | TYPE(S16) | TYPE(S32) | TYPE(S64))
#define BYTE_TYPES (TYPE(B8) | TYPE(U8) | TYPE(S8))
#define HALF_TYPES (TYPE(F16) | TYPE(BF16) | TYPE(F16X2) | TYPE(BF16X2))
#define WIDE_FLOAT_TYPES (TYPE(F32) | TYPE(F64))
#define FLOAT_TYPES (HALF_TYPES | WIDE_FLOAT_TYPES)

/* The modifiers that change what an instruction does here. A form may accept others, as hints. */
/* clang-format off */
#define ROUNDING_WORDS(X) X(rn) X(rna) X(rz) X(rm) X(rp) X(rni) X(rzi) X(rmi) X(rpi)
#define COMPARISON_WORDS(X) \
    X(eq) X(ne) X(lt) X(le) X(gt) X(ge) X(lo) X(ls) X(hi) X(hs) \
    X(equ) X(neu) X(ltu) X(leu) X(gtu) X(geu) X(num) X(nan)
#define OPERATION_WORDS(X) \
    X(add) X(min) X(max) X(and) X(or) X(xor) X(inc) X(dec) X(cas) X(exch) \
    X(up) X(down) X(bfly) X(idx) X(all) X(any) X(uni) \
    X(finite) X(infinite) X(number) X(notanumber) X(normal) X(subnormal)
#define FLAG_WORDS(X) \
    X(sat) X(satfinite) X(ftz) X(relu) X(NaN) X(approx) X(clamp) X(shiftamt) X(to) X(trans) \
    X(parity) X(expect_tx) X(noinc) X(read) X(cg) X(relaxed) X(acquire) X(release) X(acq_rel) \
    X(volatile) X(cta)
#define PLAIN_WORDS(X) ROUNDING_WORDS(X) COMPARISON_WORDS(X) OPERATION_WORDS(X) FLAG_WORDS(X)
/* clang-format on */

typedef enum Word {
    WORD_NONE,
#define X(name) WORD_##name,
    PLAIN_WORDS(X)
#undef X
        WORD_multicast,
    WORD_cache_hint,
    WORD_COUNT
} Word;

typedef enum Space {
    SPACE_GENERIC,
    SPACE_GLOBAL,
    SPACE_SHARED,
    SPACE_CLUSTER,
    SPACE_LOCAL,
    SPACE_PARAM
} Space;

typedef struct Operand {
    int *registers; /* a vector's elements; `d|p`; a tensor map's address and then the coordinates */
    int count;
    int64_t offset; /* of an address */
    bool narrow;    /* the address is a 32-bit register */
    bool negated, written, constant;
} Operand;

struct Warp;

/* Which lanes must reach an instruction before it runs. */
typedef enum Gather {
    GATHER_NONE,
    GATHER_MEMBERS, /* those that its last operand names */
    GATHER_LIVE,
    GATHER_WARP /* all 32 */
} Gather;

/* One row of the instruction set. `operands` has a letter for each: d a result, s a source, D and S the same
 * or a vector, q and p a predicate written and read, i an integer, a an address, t a tensor's coordinates, l
 * a label. Those after a ? may be left out. */
typedef struct Form {
    const char *name;
    void (*run)(struct Warp *warp);
    const char *operands;
    int type_count;
    uint32_t types;
    const char *words; /* the modifiers that it takes; "shape" stands for mMnNkK */
    int least_sm;
    Gather gather;
} Form;

typedef struct Instruction {
    const Form *form;
    Operand *operands;
    int operand_count;
    int guard; /* a predicate register, or -1 */
    bool guard_negated;
    int target; /* of a branch */

    PtxType types[MAX_TYPES];
    Space spaces[2];
    Word rounding, comparison, operation;
    int vector; /* .v4, .x4 and .4d all give 4 */
    int m, n, k;
    bool column_major[2];
    bool has[WORD_COUNT];

    int line;
    const char *text;       /* runs on to the end of the module */
    const char *origin;     /* the nearest "line N: ..." comment above, or NULL */
    int loc_file, loc_line; /* from the nearest .loc */
} Instruction;

/* X(name, spelling); three in a row are x, y and z. */
/* clang-format off */
#define SPECIAL_VECTORS(X) \
    X(TID, "%tid") X(NTID, "%ntid") X(CTAID, "%ctaid") X(NCTAID, "%nctaid") X(CLUSTERID, "%clusterid") \
    X(NCLUSTERID, "%nclusterid") X(CLUSTER_CTAID, "%cluster_ctaid") X(CLUSTER_NCTAID, "%cluster_nctaid")
#define SPECIAL_SCALARS(X) \
    X(LANEID, "%laneid") X(WARPID, "%warpid") X(SMID, "%smid") X(NSMID, "%nsmid") \
    X(CLUSTER_CTARANK, "%cluster_ctarank") X(CLUSTER_NCTARANK, "%cluster_nctarank") \
    X(LANEMASK_EQ, "%lanemask_eq") X(LANEMASK_LT, "%lanemask_lt") X(LANEMASK_LE, "%lanemask_le") \
    X(LANEMASK_GT, "%lanemask_gt") X(LANEMASK_GE, "%lanemask_ge") X(DYNAMIC_SIZE, "%dynamic_smem_size")
/* clang-format on */

typedef enum PresetKind {
#define X(name, spelling) PRESET_##name,
    SPECIAL_VECTORS(X) SPECIAL_SCALARS(X)
#undef X
        PRESET_CONSTANT,
    PRESET_STATIC_SHARED,
    PRESET_DYNAMIC_SHARED
} PresetKind;

typedef struct Preset {
    PresetKind kind;
    int index;      /* of the register */
    uint64_t value; /* the constant, the offset or the axis */
} Preset;

typedef struct Parameter {
    int offset, bytes;
} Parameter;

typedef struct Program {
    const struct PtxModule *module;
    const char *name;
    Instruction *instructions; /* the last is an exit */
    Preset *presets;
    Parameter *parameters;
    const char **register_names;
    int instruction_count, preset_count, parameter_count, register_count;
    int parameter_bytes, local_bytes;
    int dynamic_shared_start;
    int max_threads, min_blocks, max_registers; /* 0 where no directive gives them */
    int required_block[3], required_cluster[3];
    bool uses_wgmma;
    _Atomic int allowed_dynamic_shared; /* these two are the kernel's attributes */
    _Atomic bool allows_large_clusters;
    struct Program *next;
} Program;

typedef struct SourceFile {
    int number;
    const char *name;
    struct SourceFile *next;
} SourceFile;

typedef struct PtxModule {
    Arena arena;
    int sm;
    bool exact_sm; /* a target such as sm_90a */
    Program *programs;
    SourceFile *files;
} PtxModule;

/* The error names the line. */
tg_status ptx_parse(const char *text, PtxModule **module);
void ptx_free(PtxModule *module);

PtxType ptx_type_from_name(const char *name, size_t length);

/* Fills in the form and the modifiers; false if no form takes this opcode. */
bool ptx_decode(Instruction *instruction, const char *opcode);

/* Each ends with a row that has no name. */
extern const Form sim_control_forms[], sim_integer_forms[], sim_float_forms[], sim_memory_forms[],
    sim_lane_forms[], sim_barrier_forms[], sim_mbarrier_forms[], sim_copy_forms[], sim_mma_forms[],
    sim_wgmma_forms[];

#endif
