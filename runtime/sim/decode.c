/* From an opcode such as ld.global.v4.f32 to a row of the instruction set and its modifiers. */
#include <stdlib.h>

#include "runtime/sim/ptx.h"

static const Form *const tables[] = {
    sim_integer_forms, sim_float_forms,    sim_memory_forms, sim_control_forms, sim_lane_forms,
    sim_barrier_forms, sim_mbarrier_forms, sim_copy_forms,   sim_mma_forms,     sim_wgmma_forms};

#define X(name) #name,
static const char *const word_names[WORD_COUNT] = {"", PLAIN_WORDS(X) "multicast::cluster", "L2::cache_hint"};
#undef X

static const struct {
    const char *name;
    Space space;
} space_names[] = {{"global", SPACE_GLOBAL},      {"shared", SPACE_SHARED},
                   {"shared::cta", SPACE_SHARED}, {"shared::cluster", SPACE_CLUSTER},
                   {"local", SPACE_LOCAL},        {"param", SPACE_PARAM},
                   {"param::entry", SPACE_PARAM}};

typedef struct Piece {
    const char *start;
    size_t length;
} Piece;

typedef struct Counts {
    int types, spaces, layouts;
} Counts;

static bool piece_is(Piece piece, const char *name)
{
    return strncmp(piece.start, name, piece.length) == 0 && name[piece.length] == '\0';
}

static bool is_listed(Piece piece, const char *words)
{
    while (words && *words) {
        size_t length = strcspn(words, " ");
        if (length == piece.length && memcmp(words, piece.start, length) == 0)
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

PtxType ptx_type_from_name(const char *name, size_t length)
{
#define X(name, spelling, bits) spelling,
    static const char *const names[] = {PTX_TYPES(X)};
#undef X
    int type = 0;
    while (type < PTX_NO_TYPE && !piece_is((Piece){name, length}, names[type]))
        type++;
    return (PtxType)type;
}

static bool decode_shape(Instruction *instruction, Piece piece)
{
    int *sizes[] = {&instruction->m, &instruction->n, &instruction->k};
    const char *at = piece.start;
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        char *end;
        if (*at != "mnk"[i])
            return false;
        long size = strtol(at + 1, &end, 10);
        if (size < 1 || size > 256)
            return false;
        *sizes[i] = (int)size;
        at = end;
    }
    return at == piece.start + piece.length;
}

static bool set_once(Word *field, Word word)
{
    bool was_unset = *field == WORD_NONE;
    *field = word;
    return was_unset;
}

static bool decode_word(Instruction *instruction, Piece piece, Counts *counts)
{
    for (int i = 0; i < COUNT_OF(space_names); i++) {
        if (piece_is(piece, space_names[i].name)) {
            instruction->spaces[counts->spaces % 2] = space_names[i].space;
            return ++counts->spaces <= 2;
        }
    }
    if (piece_is(piece, "row") || piece_is(piece, "col")) {
        instruction->column_major[counts->layouts % 2] = piece.start[0] == 'c';
        return ++counts->layouts <= 2;
    }
    if (is_listed(piece, "v2 v4 x1 x2 x4 1d 2d 3d 4d 5d"))
        instruction->vector = piece.start[piece.start[1] == 'd' ? 0 : 1] - '0';
    for (Word word = WORD_rn; word < WORD_COUNT; word++) {
        if (!piece_is(piece, word_names[word]))
            continue;
        instruction->has[word] = true;
        if (word < WORD_eq)
            return set_once(&instruction->rounding, word);
        if (word < WORD_add)
            return set_once(&instruction->comparison, word);
        if (word < WORD_sat)
            return set_once(&instruction->operation, word);
    }
    return true;
}

static bool decode_modifiers(Instruction *instruction, const Form *form, const char *modifiers)
{
    Counts counts = {0};
    instruction->form = form;
    instruction->vector = 1;
    for (int i = 0; i < MAX_TYPES; i++)
        instruction->types[i] = PTX_NO_TYPE;
    while (*modifiers == '.') {
        Piece piece = {modifiers + 1, strcspn(modifiers + 1, ".")};
        modifiers = piece.start + piece.length;
        PtxType type = ptx_type_from_name(piece.start, piece.length);
        if (type != PTX_NO_TYPE) {
            if (counts.types == form->type_count || !(form->types >> type & 1))
                return false;
            instruction->types[counts.types++] = type;
        } else if (is_listed(piece, form->words)) {
            if (!decode_word(instruction, piece, &counts))
                return false;
        } else if (!is_listed((Piece){"shape", 5}, form->words) || !decode_shape(instruction, piece)) {
            return false;
        }
    }
    return !*modifiers && counts.types == form->type_count;
}

bool ptx_decode(Instruction *instruction, const char *opcode)
{
    for (int table = 0; table < COUNT_OF(tables); table++) {
        for (const Form *form = tables[table]; form->name; form++) {
            if (form->name[0] != opcode[0] || strncmp(opcode, form->name, strlen(form->name)) != 0)
                continue;
            Instruction attempt = *instruction;
            if (decode_modifiers(&attempt, form, opcode + strlen(form->name))) {
                *instruction = attempt;
                return true;
            }
        }
    }
    return false;
}
