/* The warp-level matrix instructions, mma and wmma. */
#include "runtime/sim/fragments.h"

static bool is_fp8(PtxType type)
{
    return type == PTX_E4M3 || type == PTX_E5M2;
}

static bool is_byte(PtxType type)
{
    return type == PTX_S8 || type == PTX_U8;
}

/* The least sm whose tensor cores have these types, or 0. */
static int least_sm_for(PtxType a, PtxType b, PtxType c)
{
    if (is_byte(a))
        return is_byte(b) && c == PTX_S32 ? 72 : 0;
    if (is_fp8(a))
        return is_fp8(b) && (c == PTX_F32 || c == PTX_F16) ? 89 : 0;
    if (a == PTX_F16)
        return b == a && (c == PTX_F32 || c == PTX_F16) ? 70 : 0;
    if (a == PTX_BF16 || a == PTX_TF32 || a == PTX_F64)
        return b == a && c == (a == PTX_F64 ? PTX_F64 : PTX_F32) ? 80 : 0;
    return 0;
}

static void require_sm(const Warp *warp, int least_sm)
{
    if (!least_sm)
        warp_fault(warp, warp->lanes,
                   "no tensor core that the simulator knows has this shape with these types");
    if (least_sm > warp->launch->program->module->sm)
        warp_fault(warp, warp->lanes, "this needs sm_%d, and the target is sm_%d", least_sm,
                   warp->launch->program->module->sm);
}

MatrixProduct *product_begin(Warp *warp, int m, PtxType a_type, PtxType b_type, PtxType c_type)
{
    Launch *launch = warp->launch;
    require_sm(warp, least_sm_for(a_type, b_type, c_type));
    if (!launch->product)
        launch->product = ARENA_NEW(launch->arena, MatrixProduct, 1);
    MatrixProduct *product = launch->product;
    product->m = m;
    product->n = warp->at->n;
    product->k = warp->at->k;
    product->a_type = a_type;
    product->b_type = b_type;
    product->c_type = c_type;
    product->saturates = warp->at->has[WORD_satfinite];
    return product;
}

void product_finish(Warp *warp, MatrixUnit unit)
{
    Launch *launch = warp->launch;
    tensor_core_multiply(launch->product, launch->card, unit);
    launch->work += launch->product->m * launch->product->n * launch->product->k;
}

static int per_register(PtxType type)
{
    return max_int(32 / ptx_bits(type), 1);
}

/* ---- mma ---- */

/* Each group of four lanes holds one of eight rows, and a register a run along k. Registers take the next
 * eight rows first, and then the next four runs. */
void fragment_read_a(const Warp *warp, int operand, MatrixProduct *product)
{
    int run = per_register(product->a_type), bits = ptx_bits(product->a_type), halves = product->m / 8;
    int count = product->m * product->k / (WARP_LANES * run);
    operand_require_count(warp, operand, count);
    for (int i = 0; i < count; i++) {
        const uint64_t *values = operand_element(warp, operand, i);
        EACH_LANE (lane) {
            for (int j = 0; j < run; j++)
                product->a[lane / 4 + i % halves * 8][(lane % 4 + i / halves * 4) * run + j] =
                    values[lane] >> j * bits;
        }
    }
}

static void fragment_read_b(const Warp *warp, int operand, MatrixProduct *product)
{
    int run = per_register(product->b_type), bits = ptx_bits(product->b_type), count = product->k / (4 * run);
    operand_require_count(warp, operand, count);
    for (int i = 0; i < count; i++) {
        const uint64_t *values = operand_element(warp, operand, i);
        EACH_LANE (lane) {
            for (int j = 0; j < run; j++)
                product->b[(lane % 4 + i * 4) * run + j][lane / 4] = values[lane] >> j * bits;
        }
    }
}

/* A lane holds two neighbours of a row, then the two that are eight rows down, then those eight columns on.
 */
static void move_c(const Warp *warp, int operand, MatrixProduct *product, bool to_registers)
{
    int packed = per_register(product->c_type), bits = ptx_bits(product->c_type), halves = product->m / 8;
    int elements = product->m * product->n / WARP_LANES;
    operand_require_count(warp, operand, elements / packed);
    for (int i = 0; i < elements; i++) {
        uint64_t *values = operand_element(warp, operand, i / packed);
        int row = i / 2 % halves * 8, column = i / 2 / halves * 8 + i % 2, shift = i % packed * bits;
        EACH_LANE (lane) {
            uint64_t *element = &product->c[row + lane / 4][column + lane % 4 * 2];
            if (to_registers)
                values[lane] = (shift ? values[lane] : 0) | *element << shift;
            else
                *element = values[lane] >> shift;
        }
    }
}

void fragment_read_c(const Warp *warp, int operand, MatrixProduct *product)
{
    move_c(warp, operand, product, false);
}

void fragment_write_c(Warp *warp, int operand, const MatrixProduct *product)
{
    move_c(warp, operand, (MatrixProduct *)product, true);
}

static int least_sm_for_mma(const Instruction *at)
{
    int k_bytes = at->k * ptx_bits(at->types[1]) / 8;
    if (at->n != 8 || at->types[0] != at->types[3] || at->column_major[0] || !at->column_major[1])
        return 0;
    if (at->types[1] == PTX_F64)
        return at->m == 8 && at->k == 4                                   ? 80
               : at->m == 16 && (at->k == 4 || at->k == 8 || at->k == 16) ? 90
                                                                          : 0;
    if (at->m == 8)
        return is_byte(at->types[1]) && k_bytes == 16 ? 75 : 0;
    if (at->m != 16 || (k_bytes != 16 && k_bytes != 32))
        return 0;
    return at->types[1] == PTX_F16 && k_bytes == 16 ? 75 : 80;
}

static void run_mma(Warp *warp)
{
    const Instruction *at = warp->at;
    require_sm(warp, least_sm_for_mma(at));
    MatrixProduct *product = product_begin(warp, at->m, at->types[1], at->types[2], at->types[0]);
    fragment_read_a(warp, 1, product);
    fragment_read_b(warp, 2, product);
    fragment_read_c(warp, 3, product);
    product_finish(warp, UNIT_MMA);
    fragment_write_c(warp, 0, product);
}

/* ---- wmma ---- */

/* The manual does not say which lane holds which element. Here they are simply dealt out in order, which is
 * no card's way: a kernel that counts on one goes wrong. */
typedef struct Fragment {
    int rows, columns, registers, operand;
    PtxType type;
} Fragment;

static Fragment fragment_of(const Warp *warp, char matrix, PtxType type, int operand)
{
    const Instruction *at = warp->at;
    bool tiles_256 = at->m * at->n == 256 && at->m >= 8 && at->n >= 8;
    bool known = type == PTX_F64 ? at->m == 8 && at->n == 8 && at->k == 4
                 : at->k == 8    ? at->m == 16 && at->n == 16 && ptx_bits(type) == 32
                                 : at->k == 16 && tiles_256 && type != PTX_TF32;
    require_sm(warp, known ? 70 : 0);
    Fragment fragment = {matrix == 'b' ? at->k : at->m, matrix == 'a' ? at->k : at->n, 0, operand, type};
    /* An f16 operand always takes eight registers, and so holds copies. */
    fragment.registers = type == PTX_F16 && matrix != 'c'
                             ? 8
                             : fragment.rows * fragment.columns / (WARP_LANES * per_register(type));
    operand_require_count(warp, operand, fragment.registers);
    return fragment;
}

static uint64_t *slot_of(const Warp *warp, const Fragment *fragment, int index, int *shift)
{
    int packed = per_register(fragment->type);
    *shift = index % packed * ptx_bits(fragment->type);
    return &operand_element(warp, fragment->operand,
                            index / packed / WARP_LANES)[index / packed % WARP_LANES];
}

static uint64_t fragment_get(const Warp *warp, const Fragment *fragment, int index)
{
    int shift;
    const uint64_t *slot = slot_of(warp, fragment, index, &shift);
    return *slot >> shift;
}

/* In ascending order of index. */
static void fragment_set(const Warp *warp, const Fragment *fragment, int index, uint64_t value)
{
    int shift;
    uint64_t *slot = slot_of(warp, fragment, index, &shift);
    *slot = (shift ? *slot : 0) | value << shift;
}

/* Finds each row, or each column, in memory. */
static void locate_lines(Warp *warp, const Fragment *fragment, int address_operand, bool writes,
                         uint8_t *lines[PRODUCT_M])
{
    const Instruction *at = warp->at;
    int size = ptx_bits(fragment->type) / 8,
        fragment_bytes = fragment->registers * per_register(fragment->type) * size;
    int count = at->column_major[0] ? fragment->columns : fragment->rows,
        length = fragment->rows * fragment->columns / count;
    int64_t pitch = size * (int64_t)(at->operand_count == 3 ? (int32_t)operand_uniform(warp, 2, 32) : length);
    operand_uniform(warp, address_operand, at->operands[address_operand].narrow ? 32 : 64);
    Access access = access_plain(warp, ALL_LANES, writes);
    for (int line = 0; line < count; line++) {
        uint64_t address = operand_address(warp, address_operand, 0) + (uint64_t)(line * pitch);
        Place place = place_of(warp, 0, at->spaces[0], address, (uint64_t)length * size,
                               min_int(fragment_bytes, line ? 16 : 32), writes);
        races_check(warp, ALL_LANES, place, (uint32_t)(length * size), access);
        lines[line] = place.bytes;
    }
}

static uint8_t *element_in(const Warp *warp, const Fragment *fragment, uint8_t *const *lines, int index)
{
    int row = index / fragment->columns % fragment->rows, column = index % fragment->columns;
    int size = ptx_bits(fragment->type) / 8;
    return warp->at->column_major[0] ? lines[column] + row * size : lines[row] + column * size;
}

static void run_wmma_load(Warp *warp)
{
    const char *name = warp->at->form->name;
    Fragment fragment = fragment_of(warp, name[strlen(name) - 1], warp->at->types[0], 0);
    uint8_t *lines[PRODUCT_M] = {0};
    locate_lines(warp, &fragment, 1, false, lines);
    for (int index = 0; index < fragment.registers * per_register(fragment.type) * WARP_LANES; index++) {
        uint64_t value = 0;
        memcpy(&value, element_in(warp, &fragment, lines, index), (size_t)ptx_bits(fragment.type) / 8);
        fragment_set(warp, &fragment, index, value);
    }
}

static void run_wmma_store(Warp *warp)
{
    Fragment fragment = fragment_of(warp, 'c', warp->at->types[0], 1);
    uint8_t *lines[PRODUCT_M] = {0};
    locate_lines(warp, &fragment, 0, true, lines);
    for (int index = 0; index < fragment.rows * fragment.columns; index++) {
        uint64_t value = fragment_get(warp, &fragment, index);
        memcpy(element_in(warp, &fragment, lines, index), &value, (size_t)ptx_bits(fragment.type) / 8);
    }
    launch_note_progress(warp->launch);
}

static void run_wmma(Warp *warp)
{
    const Instruction *at = warp->at;
    bool half = at->form->type_count == 2;
    require_sm(warp, at->types[0] == at->types[half ? 1 : 3] ? 70 : 0);
    Fragment a = fragment_of(warp, 'a', half ? PTX_F16 : at->types[1], 1),
             b = fragment_of(warp, 'b', half ? PTX_F16 : at->types[2], 2);
    Fragment c = fragment_of(warp, 'c', at->types[0], 3), d = fragment_of(warp, 'c', at->types[0], 0);
    MatrixProduct *product = product_begin(warp, at->m, a.type, b.type, c.type);
    for (int index = 0; index < at->m * at->k; index++)
        product->a[index / at->k][index % at->k] = fragment_get(warp, &a, index);
    for (int index = 0; index < at->k * at->n; index++)
        product->b[index / at->n][index % at->n] = fragment_get(warp, &b, index);
    for (int index = 0; index < at->m * at->n; index++)
        product->c[index / at->n][index % at->n] = fragment_get(warp, &c, index);
    product_finish(warp, UNIT_WMMA);
    for (int index = 0; index < at->m * at->n; index++)
        fragment_set(warp, &d, index, product->c[index / at->n][index % at->n]);
}

#define INPUT_TYPES (TYPE(F16) | TYPE(BF16) | TYPE(TF32) | TYPE(F64) | TYPE(S8) | TYPE(U8))
#define SUM_TYPES (TYPE(F16) | TYPE(F32) | TYPE(F64) | TYPE(S32))
#define PRODUCT_TYPES (INPUT_TYPES | TYPE(F32) | TYPE(S32))
#define WORDS "sync aligned shape row col "
#define MEMORY_WORDS WORDS "global shared shared::cta"

const Form sim_mma_forms[] = {
    {"mma", run_mma, "DSSS", 4, PRODUCT_TYPES | TYPE(E4M3) | TYPE(E5M2), WORDS "satfinite rn", 75,
     GATHER_WARP},
    {"wmma.load.a", run_wmma_load, "Da?i", 1, INPUT_TYPES, MEMORY_WORDS, 70, GATHER_WARP},
    {"wmma.load.b", run_wmma_load, "Da?i", 1, INPUT_TYPES, MEMORY_WORDS, 70, GATHER_WARP},
    {"wmma.load.c", run_wmma_load, "Da?i", 1, SUM_TYPES, MEMORY_WORDS, 70, GATHER_WARP},
    {"wmma.store.d", run_wmma_store, "aS?i", 1, SUM_TYPES, MEMORY_WORDS, 70, GATHER_WARP},
    {"wmma.mma", run_wmma, "DSSS", 2, TYPE(F16) | TYPE(F32), WORDS, 70, GATHER_WARP},
    {"wmma.mma", run_wmma, "DSSS", 4, PRODUCT_TYPES, WORDS "satfinite rn", 72, GATHER_WARP},
    {0},
};
