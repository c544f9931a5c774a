/* The warpgroup's matrix instruction. Each warp computes its own 16 rows as it issues one, and its wait
 * covers only its own reads. That the four warps issue the same instructions is checked when their block
 * exits. */
#include "runtime/sim/fragments.h"

enum { WARPGROUP = 4, WARP_ROWS = 16, K_BYTES = 32 };

typedef struct Descriptor {
    uint32_t start, leading, stride, pattern_start, width;
    bool mn_major;
} Descriptor;

static Descriptor descriptor_of(Warp *warp, int operand, bool mn_major)
{
    static const uint32_t widths[] = {16, 128, 64, 32};
    uint64_t bits = operand_uniform(warp, operand, 64);
    if (bits & 0x3ff1c000c000c000)
        warp_fault(warp, warp->lanes, "the matrix descriptor %#018llx has reserved bits set",
                   (unsigned long long)bits);
    warp->wgmma_digest = warp->wgmma_digest * 1000003 + bits;
    return (Descriptor){.start = (bits & 0x3fff) << 4,
                        .leading = (bits >> 16 & 0x3fff) << 4,
                        .stride = (bits >> 32 & 0x3fff) << 4,
                        .pattern_start = (bits >> 49 & 7) << 7,
                        .width = widths[bits >> 62],
                        .mn_major = mn_major};
}

/* The manual's canonical layouts, in chunks. `line` is the index that is not contiguous, and `chunk` counts
 * along the other. Eight lines of the swizzle's width form an atom. */
static uint32_t chunk_offset(const Descriptor *matrix, uint32_t line, uint32_t chunk)
{
    uint32_t across = matrix->width / CHUNK_BYTES;
    bool swapped = matrix->mn_major && across == 1;
    uint32_t offset = matrix->start + line % 8 * matrix->width + chunk % across * CHUNK_BYTES +
                      line / 8 * (swapped ? matrix->leading : matrix->stride) +
                      chunk / across * (swapped ? matrix->stride : matrix->leading);
    return swizzled(offset - matrix->pattern_start, matrix->width) + matrix->pattern_start;
}

/* Reads `count` rows of A or columns of B from `first` on. Element (mn, k) goes to to[mn * mn_step + k *
 * k_step]. */
static void read_matrix(Warp *warp, const Descriptor *matrix, int first, int count, uint64_t *to, int mn_step,
                        int k_step)
{
    int depth = warp->at->k, size = K_BYTES / depth, run = CHUNK_BYTES / size;
    int lines = matrix->mn_major ? depth : count, chunks = (matrix->mn_major ? count : depth) / run;
    int first_line = matrix->mn_major ? 0 : first, first_chunk = matrix->mn_major ? first / run : 0;
    int line_step = matrix->mn_major ? k_step : mn_step, step = matrix->mn_major ? mn_step : k_step;
    Access access = access_async(warp, 1, false, CHANNEL_WGMMA, &warp->wgmma);
    for (int line = 0; line < lines; line++) {
        for (int chunk = 0; chunk < chunks; chunk++) {
            uint32_t offset =
                chunk_offset(matrix, (uint32_t)(first_line + line), (uint32_t)(first_chunk + chunk));
            Place place = place_in_block(warp, 0, warp->block, offset, CHUNK_BYTES, CHUNK_BYTES);
            uint64_t words[2], *element = to + line * line_step + chunk * run * step;
            races_check(warp, ALL_LANES, place, CHUNK_BYTES, access);
            memcpy(words, place.bytes, sizeof words);
            for (int byte = 0; byte < CHUNK_BYTES; byte += size, element += step)
                *element = words[byte / 8] >> byte % 8 * 8;
        }
    }
}

/* ---- Registers in flight ---- */

static bool is_in_flight(const Warp *warp, const RegisterUse *use)
{
    return use->wgmma > warp->clocks[CHANNEL_WGMMA][0];
}

static Party party(const Warp *warp, int instruction)
{
    return (Party){warp->cluster->number, warp->cluster_index, 0, instruction};
}

_Noreturn static void fault_in_flight(const Warp *warp, int index)
{
    const RegisterUse *use = &warp->uses[index];
    warp_fault_with(warp, warp->lanes, party(warp, use->instruction),
                    "%s %s is in flight: the wgmma below must be committed and waited for first",
                    use->accumulates ? "the accumulator" : "the operand",
                    warp->launch->program->register_names[index]);
}

static void claim_registers(Warp *warp, int operand, bool accumulates)
{
    const Instruction *instructions = warp->launch->program->instructions, *at = warp->at;
    for (int i = 0; i < at->operands[operand].count; i++) {
        int index = at->operands[operand].registers[i];
        RegisterUse *use = &warp->uses[index];
        bool chained =
            accumulates == use->accumulates && (!accumulates || instructions[use->instruction].n == at->n);
        if (is_in_flight(warp, use) && !chained)
            fault_in_flight(warp, index);
        if (use->fence == warp->wgmma_fences && (accumulates || use->written)) {
            warp_fault_with(warp, warp->lanes, party(warp, use->access),
                            "missing wgmma.fence between the use of %s below and this wgmma",
                            warp->launch->program->register_names[index]);
        }
        use->wgmma = warp->wgmma.issued;
        use->instruction = (int)(at - instructions);
        use->accumulates = accumulates;
    }
}

static void run_wgmma(Warp *warp);

/* A plain mov is only a change of name to ptxas, so its result takes over the state of its source. */
static bool follow_move(Warp *warp)
{
    const Instruction *at = warp->at;
    if (strcmp(at->form->name, "mov") != 0 || at->operands[0].count != 1 || at->operands[1].count != 1)
        return false;
    int to = at->operands[0].registers[0];
    RegisterUse from = at->operands[1].constant ? (RegisterUse){0} : warp->uses[at->operands[1].registers[0]];
    if (is_in_flight(warp, &warp->uses[to]) && !is_in_flight(warp, &from))
        fault_in_flight(warp, to);
    warp->uses[to] = from;
    return true;
}

void wgmma_check_registers(Warp *warp)
{
    const Instruction *at = warp->at;
    if (at->form->run == run_wgmma || follow_move(warp))
        return;
    for (const Operand *operand = at->operands; operand && operand < at->operands + at->operand_count;
         operand++) {
        for (int i = 0; i < operand->count; i++) {
            RegisterUse *use = &warp->uses[operand->registers[i]];
            if (is_in_flight(warp, use))
                fault_in_flight(warp, operand->registers[i]);
            if (use->fence == warp->wgmma_fences && use->written)
                continue;
            use->fence = warp->wgmma_fences;
            use->access = (int)(at - warp->launch->program->instructions);
            use->written = operand->written;
        }
    }
}

/* ---- The instructions ---- */

static void check_form(Warp *warp, bool a_in_registers)
{
    const Instruction *at = warp->at;
    int bits = ptx_bits(at->types[1]);
    bool integer = at->types[0] == PTX_S32;
    if (at->m != WARPGROUP * WARP_ROWS || at->k * bits != K_BYTES * 8 ||
        at->n % (integer && at->n > 32 ? 16 : 8))
        warp_fault(warp, warp->lanes, "wgmma has no shape m%dn%dk%d for these types", at->m, at->n, at->k);
    int operands = integer ? 4 : bits != 16 ? 6 : a_in_registers ? 7 : 8;
    if (at->operand_count != operands)
        warp_fault(warp, warp->lanes, "this wgmma takes %d operands, not %d", operands, at->operand_count);
    if (!warp->wgmma_fences)
        warp_fault(warp, warp->lanes, "missing wgmma.fence before the warp's first wgmma");
}

static bool scale_is_negative(const Warp *warp, int operand)
{
    return operand < warp->at->operand_count && (int32_t)operand_uniform(warp, operand, 32) < 0;
}

static void run_wgmma(Warp *warp)
{
    const Instruction *at = warp->at;
    bool a_in_registers = at->operands[1].count > 1, transposable = at->operand_count > 6;
    check_form(warp, a_in_registers);
    MatrixProduct *product = product_begin(warp, WARP_ROWS, at->types[1], at->types[2], at->types[0]);
    warp->wgmma.issued++;
    warp->last_wgmma = at;
    if (a_in_registers) {
        fragment_read_a(warp, 1, product);
        claim_registers(warp, 1, false);
    } else {
        Descriptor a = descriptor_of(warp, 1, transposable && operand_uniform(warp, 6, 32));
        read_matrix(warp, &a, warp->index % WARPGROUP * WARP_ROWS, WARP_ROWS, (uint64_t *)product->a,
                    PRODUCT_K, 1);
    }
    Descriptor b = descriptor_of(warp, 2, transposable && operand_uniform(warp, at->operand_count - 1, 32));
    read_matrix(warp, &b, 0, at->n, (uint64_t *)product->b, 1, PRODUCT_N);
    if (scale_is_negative(warp, 4) != scale_is_negative(warp, 5))
        for (int row = 0; row < WARP_ROWS; row++)
            for (int k = 0; k < at->k; k++)
                product->a[row][k] ^= (uint64_t)1 << (ptx_bits(product->a_type) - 1);

    uint32_t accumulates = operand_predicate(warp, 3);
    if (accumulates && accumulates != ALL_LANES)
        warp_fault(warp, accumulates, "scale-d must be the same in every lane, and is true only in these");
    claim_registers(warp, 0, true);
    if (accumulates)
        fragment_read_c(warp, 0, product);
    else
        memset(product->c, 0, WARP_ROWS * sizeof product->c[0]);
    product_finish(warp, UNIT_WGMMA);
    fragment_write_c(warp, 0, product);
}

static void run_fence(Warp *warp)
{
    warp->wgmma_fences++;
}

static void run_commit(Warp *warp)
{
    groups_commit(warp, &warp->wgmma);
}

static void run_wait(Warp *warp)
{
    groups_wait(warp, &warp->wgmma, CHANNEL_WGMMA, operand_uniform(warp, 0, 32));
    order_lanes(warp, ALL_LANES);
}

void wgmma_check_warpgroups(const Block *block)
{
    int warps = block->warps->launch->block_warps;
    for (int index = 0; index < warps; index++) {
        Warp *warp = &block->warps[index];
        int next = index / WARPGROUP * WARPGROUP + (index + 1) % WARPGROUP;
        if (warp->last_wgmma && (next >= warps || block->warps[next].wgmma_digest != warp->wgmma_digest)) {
            warp->at = warp->last_wgmma;
            warp_fault(warp, ALL_LANES,
                       "the four warps of a warpgroup must issue the same wgmmas with the same descriptors, "
                       "and warp %d did not",
                       next);
        }
    }
}

#define TYPES                                                                                                \
    (TYPE(F16) | TYPE(BF16) | TYPE(TF32) | TYPE(E4M3) | TYPE(E5M2) | TYPE(S8) | TYPE(U8) | TYPE(F32) |       \
     TYPE(S32))

const Form sim_wgmma_forms[] = {
    {"wgmma.mma_async.sync.aligned", run_wgmma, "DSsp?iiii", 3, TYPES, "shape satfinite", 90, GATHER_WARP},
    {"wgmma.fence.sync.aligned", run_fence, "", 0, 0, "", 90, GATHER_WARP},
    {"wgmma.commit_group.sync.aligned", run_commit, "", 0, 0, "", 90, GATHER_WARP},
    {"wgmma.wait_group.sync.aligned", run_wait, "i", 0, 0, "", 90, GATHER_WARP},
    {0},
};
