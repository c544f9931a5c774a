/* The PTX grammar: a module, its entries, their declarations and statements. Names live in one hash table,
 * keyed by scope. A register gets its place on first use, so a declaration of thousands costs nothing. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "runtime/sim/floats.h"
#include "runtime/sim/ptx.h"
#include "runtime/sim/tokens.h"

enum {
    BUCKETS = 1 << 13,
    MAX_REGISTERS = 1 << 17,
    MAX_VARIABLE_BYTES = 1 << 19,
    MAX_PARAMETER_BYTES = 32764,
    MAX_VECTOR = 128,
    MAX_DEPTH = 100,
    DEFAULT_DYNAMIC_SHARED = 48 << 10,
};

typedef enum SymbolKind {
    SYMBOL_REGISTER,
    SYMBOL_RANGE, /* %r<10>, under the name "%r<" */
    SYMBOL_LABEL,
    SYMBOL_PRESET,
    SYMBOL_SHARED,
    SYMBOL_DYNAMIC_SHARED,
    SYMBOL_OFFSET /* a parameter or a local variable */
} SymbolKind;

typedef struct Scope {
    const struct Scope *outer;
    int depth;
    unsigned number;
} Scope;

typedef struct Symbol {
    const char *name;
    const Scope *scope;
    SymbolKind kind;
    PtxType type;
    int value;            /* a range's size, a label's instruction, an offset, or a variable's bytes */
    int alignment;        /* of a shared variable */
    const Program *owner; /* in which `index` is its register */
    int index;
    struct Symbol *next;
} Symbol;

typedef struct Branch {
    const char *label;
    const Scope *scope;
    int instruction;
} Branch;

typedef struct Parser {
    Arena *arena;
    Tokens tokens;
    PtxModule *module;
    Symbol **buckets;
    const Scope *scope, *entry_scope;
    unsigned scope_count;

    Program *program;
    int instruction_capacity, preset_capacity, parameter_capacity, register_capacity;
    Branch *branches;
    int branch_count, branch_capacity;
    int static_shared_end, dynamic_alignment;
    int loc_file, loc_line;
} Parser;

/* ---- Names ---- */

static Symbol **bucket_of(Parser *parser, const Scope *scope, const char *name)
{
    uint64_t hash = scope->number;
    for (; *name; name++)
        hash = hash * 31 + (unsigned char)*name;
    return &parser->buckets[hash % BUCKETS];
}

static Symbol *find_in(Parser *parser, const Scope *scope, const char *name)
{
    Symbol *symbol = *bucket_of(parser, scope, name);
    while (symbol && (symbol->scope != scope || strcmp(symbol->name, name) != 0))
        symbol = symbol->next;
    return symbol;
}

static Symbol *declare(Parser *parser, const Scope *scope, const char *name, SymbolKind kind, PtxType type)
{
    if (find_in(parser, scope, name))
        tokens_fail(&parser->tokens, "'%.60s' is declared twice", name);
    Symbol **bucket = bucket_of(parser, scope, name), *symbol = ARENA_NEW(parser->arena, Symbol, 1);
    *symbol = (Symbol){.name = name, .scope = scope, .kind = kind, .type = type, .next = *bucket};
    *bucket = symbol;
    return symbol;
}

static Symbol *find_in_range(Parser *parser, const Scope *scope, const char *name)
{
    char key[64];
    size_t stem = strlen(name);
    while (stem && name[stem - 1] >= '0' && name[stem - 1] <= '9')
        stem--;
    if (!name[stem] || stem + 2 > sizeof key)
        return NULL;
    snprintf(key, sizeof key, "%.*s<", (int)stem, name);
    const Symbol *range = find_in(parser, scope, key);
    if (!range || strtoull(name + stem, NULL, 10) >= (uint64_t)range->value)
        return NULL;
    return declare(parser, scope, name, SYMBOL_REGISTER, range->type);
}

static Symbol *find(Parser *parser, const Scope *scope, const char *name)
{
    Symbol *symbol = NULL;
    for (; scope && !symbol; scope = scope->outer)
        if (!(symbol = find_in(parser, scope, name)))
            symbol = find_in_range(parser, scope, name);
    return symbol;
}

static void open_scope(Parser *parser)
{
    Scope *scope = ARENA_NEW(parser->arena, Scope, 1);
    *scope = (Scope){parser->scope, parser->scope ? parser->scope->depth + 1 : 0, parser->scope_count++};
    if (scope->depth > MAX_DEPTH)
        tokens_fail(&parser->tokens, "braces nest deeper than %d", MAX_DEPTH);
    parser->scope = scope;
}

/* ---- Registers ---- */

static void give_register(Parser *parser, Symbol *symbol)
{
    Program *program = parser->program;
    if (program->register_count == MAX_REGISTERS)
        tokens_fail(&parser->tokens,
                    "the simulator takes at most %d registers and constants in a kernel: use a smaller tile "
                    "or a shorter expression",
                    MAX_REGISTERS);
    program->register_names = arena_grow(parser->arena, program->register_names, program->register_count,
                                         &parser->register_capacity, sizeof(char *));
    program->register_names[program->register_count] = symbol->name;
    symbol->owner = program;
    symbol->index = program->register_count++;
}

static void give_preset(Parser *parser, Symbol *symbol, PresetKind kind, uint64_t value)
{
    Program *program = parser->program;
    give_register(parser, symbol);
    program->presets = arena_grow(parser->arena, program->presets, program->preset_count,
                                  &parser->preset_capacity, sizeof(Preset));
    program->presets[program->preset_count++] = (Preset){kind, symbol->index, value};
}

static Symbol *constant(Parser *parser, uint64_t value)
{
    const char *name = arena_format(parser->arena, "%llu", (unsigned long long)value);
    Symbol *symbol = find_in(parser, parser->entry_scope, name);
    if (!symbol) {
        symbol = declare(parser, parser->entry_scope, name, SYMBOL_PRESET, PTX_NO_TYPE);
        give_preset(parser, symbol, PRESET_CONSTANT, value);
    }
    return symbol;
}

static Symbol *special_register(Parser *parser, const char *name)
{
#define X(kind, spelling) spelling,
    static const char *const names[] = {SPECIAL_VECTORS(X) SPECIAL_SCALARS(X)};
#undef X
    static const char *const axes[] = {".x", ".y", ".z"};
    for (int kind = 0; kind < COUNT_OF(names); kind++) {
        size_t length = strlen(names[kind]);
        for (int axis = 0; axis < 3 && strncmp(name, names[kind], length) == 0; axis++) {
            if (strcmp(name + length, kind < PRESET_LANEID ? axes[axis] : "") == 0) {
                Symbol *symbol = declare(parser, parser->entry_scope, name, SYMBOL_PRESET, PTX_U32);
                give_preset(parser, symbol, (PresetKind)kind, (uint64_t)axis);
                return symbol;
            }
        }
    }
    return NULL;
}

/* Returns the offset of `bytes` more after *end. */
static int place(Parser *parser, int *end, int bytes, int alignment, int limit)
{
    int offset = (int)round_up(*end, alignment);
    *end = offset + bytes;
    if (*end > limit)
        tokens_fail(&parser->tokens, "the variables take %d bytes, over the limit of %d", *end, limit);
    return offset;
}

static Symbol *named_value(Parser *parser)
{
    const char *name = tokens_name(&parser->tokens);
    if (strcmp(name, "WARP_SZ") == 0)
        return constant(parser, WARP_LANES);
    Symbol *symbol = find(parser, parser->scope, name);
    if (!symbol)
        symbol = special_register(parser, name);
    if (!symbol || symbol->kind == SYMBOL_LABEL)
        tokens_fail(&parser->tokens, "'%.60s' is no register or variable that the simulator knows", name);
    if (symbol->owner == parser->program)
        return symbol;
    if (symbol->kind == SYMBOL_SHARED) {
        int offset =
            place(parser, &parser->static_shared_end, symbol->value, symbol->alignment, MAX_VARIABLE_BYTES);
        give_preset(parser, symbol, PRESET_STATIC_SHARED, (uint64_t)offset);
    } else if (symbol->kind == SYMBOL_DYNAMIC_SHARED) {
        parser->dynamic_alignment = max_int(parser->dynamic_alignment, symbol->alignment);
        give_preset(parser, symbol, PRESET_DYNAMIC_SHARED, 0);
    } else if (symbol->kind == SYMBOL_OFFSET) {
        give_preset(parser, symbol, PRESET_CONSTANT, (uint64_t)symbol->value);
    } else {
        give_register(parser, symbol);
    }
    return symbol;
}

/* ---- Operands ---- */

static uint64_t float_literal(Tokens *tokens, PtxType *type)
{
    const char *end;
    uint64_t bits;
    char letter = (char)(tokens->start[1] | 32);
    bool exact = tokens->start[0] == '0' && (letter == 'f' || letter == 'd');
    *type = exact && letter == 'f' ? PTX_F32 : PTX_F64;
    if (exact)
        bits = strtoull(tokens->start + 2, (char **)&end, 16);
    else
        bits = bits_of_f64(parse_real(tokens->start, &end));
    if (end != tokens->start + tokens->length || (exact && (int)tokens->length != 2 + ptx_bits(*type) / 4))
        tokens_fail_expected(tokens, "a floating-point constant");
    tokens_next(tokens);
    return bits;
}

static uint64_t literal(Tokens *tokens, PtxType wanted)
{
    bool negative = tokens_accept(tokens, "-");
    bool is_float = tokens->kind == PTX_NUMBER &&
                    (memchr(tokens->start, '.', tokens->length) ||
                     (tokens->length > 2 && tokens->start[0] == '0' && strchr("fFdD", tokens->start[1])));
    if (!is_float) {
        uint64_t value = tokens_integer(tokens);
        if (wanted == PTX_PRED)
            return value ? UINT32_MAX : 0;
        return negative ? -value : value;
    }
    PtxType type;
    uint64_t bits = float_literal(tokens, &type);
    bits ^= (uint64_t)negative << (ptx_bits(type) - 1);
    if (type != wanted && (wanted == PTX_F32 || wanted == PTX_F64))
        return float_encode(wanted, float_decode(type, bits), WORD_rn, false);
    return bits;
}

static Symbol *value(Parser *parser, PtxType wanted, bool written)
{
    Tokens *tokens = &parser->tokens;
    if (tokens->kind != PTX_NAME && !written)
        return constant(parser, literal(tokens, wanted));
    Symbol *symbol = named_value(parser);
    if (written && symbol->kind != SYMBOL_REGISTER)
        tokens_fail(tokens, "'%.60s' cannot be written", symbol->name);
    if (symbol->type != PTX_NO_TYPE && (symbol->type == PTX_PRED) != (wanted == PTX_PRED))
        tokens_fail(tokens, "'%.60s' %s be a predicate here", symbol->name,
                    wanted == PTX_PRED ? "must" : "cannot");
    return symbol;
}

static int vector(Parser *parser, PtxType wanted, bool written, int *registers, int count)
{
    do {
        if (count == MAX_VECTOR)
            tokens_fail(&parser->tokens, "a vector has more than %d elements", MAX_VECTOR);
        registers[count++] = value(parser, wanted, written)->index;
    } while (tokens_accept(&parser->tokens, ","));
    tokens_expect(&parser->tokens, "}");
    return count;
}

static void address(Parser *parser, Operand *operand, int *registers, bool with_coordinates)
{
    Tokens *tokens = &parser->tokens;
    tokens_expect(tokens, "[");
    const Symbol *base = value(parser, PTX_U64, false);
    registers[0] = base->index;
    operand->narrow = ptx_bits(base->type) < 64;
    if (tokens_accept(tokens, "+") || tokens_at(tokens, "-"))
        operand->offset = (int64_t)literal(tokens, PTX_S64);
    if (with_coordinates) {
        tokens_expect(tokens, ",");
        tokens_expect(tokens, "{");
        operand->count = vector(parser, PTX_S32, false, registers, 1);
    }
    tokens_expect(tokens, "]");
}

static void branch_label(Parser *parser)
{
    parser->branches = arena_grow(parser->arena, parser->branches, parser->branch_count,
                                  &parser->branch_capacity, sizeof(Branch));
    parser->branches[parser->branch_count++] =
        (Branch){tokens_name(&parser->tokens), parser->scope, parser->program->instruction_count};
}

static Operand operand(Parser *parser, const Instruction *instruction, char letter)
{
    Tokens *tokens = &parser->tokens;
    int registers[MAX_VECTOR];
    Operand result = {.count = 1, .written = letter == 'd' || letter == 'D' || letter == 'q'};
    PtxType type = instruction->types[max_int(instruction->form->type_count - 1, 0)];
    if (letter == 'p' || letter == 'q')
        type = PTX_PRED;
    else if (letter == 'i')
        type = PTX_U32;
    if (letter == 'l') {
        branch_label(parser);
        result.count = 0;
    } else if (letter == 'a' || letter == 't') {
        address(parser, &result, registers, letter == 't');
    } else if ((letter == 'D' || letter == 'S') && tokens_accept(tokens, "{")) {
        result.count = vector(parser, type, result.written, registers, 0);
    } else {
        result.negated = letter == 'p' && tokens_accept(tokens, "!");
        const Symbol *symbol = value(parser, type, result.written);
        registers[0] = symbol->index;
        result.constant = symbol->kind != SYMBOL_REGISTER;
        if (result.written && tokens_accept(tokens, "|"))
            registers[result.count++] = value(parser, PTX_PRED, true)->index;
    }
    result.registers = memcpy(ARENA_NEW(parser->arena, int, max_int(result.count, 1)), registers,
                              (size_t)result.count * sizeof(int));
    return result;
}

/* ---- Statements ---- */

static void append(Parser *parser, const Instruction *instruction)
{
    Program *program = parser->program;
    program->instructions = arena_grow(parser->arena, program->instructions, program->instruction_count,
                                       &parser->instruction_capacity, sizeof(Instruction));
    program->instructions[program->instruction_count++] = *instruction;
}

static void operands(Parser *parser, Instruction *instruction)
{
    Tokens *tokens = &parser->tokens;
    Operand list[MAX_OPERANDS];
    bool optional = false;
    int count = 0;
    for (const char *letter = instruction->form->operands; *letter; letter++) {
        if (*letter == '?') {
            optional = true;
            continue;
        }
        if (optional && tokens_at(tokens, ";"))
            break;
        if (count)
            tokens_expect(tokens, ",");
        list[count++] = operand(parser, instruction, *letter);
    }
    tokens_expect(tokens, ";");
    instruction->operand_count = count;
    instruction->operands =
        memcpy(ARENA_NEW(parser->arena, Operand, max_int(count, 1)), list, (size_t)count * sizeof(Operand));
}

static Instruction instruction_here(const Parser *parser)
{
    return (Instruction){.guard = -1,
                         .line = parser->tokens.line,
                         .text = parser->tokens.start,
                         .origin = parser->tokens.origin,
                         .loc_file = parser->loc_file,
                         .loc_line = parser->loc_line};
}

static void label_or_instruction(Parser *parser)
{
    Tokens *tokens = &parser->tokens;
    Instruction instruction = instruction_here(parser);
    if (tokens_accept(tokens, "@")) {
        instruction.guard_negated = tokens_accept(tokens, "!");
        instruction.guard = value(parser, PTX_PRED, false)->index;
    }
    Tokens opcode = *tokens;
    const char *name = tokens_name(tokens);
    if (instruction.guard < 0 && tokens_accept(tokens, ":")) {
        declare(parser, parser->scope, name, SYMBOL_LABEL, PTX_NO_TYPE)->value =
            parser->program->instruction_count;
        return;
    }
    if (!ptx_decode(&instruction, name))
        tokens_fail(&opcode, "the simulator does not run '%.200s'", name);
    const PtxModule *module = parser->module;
    bool is_wgmma = strncmp(name, "wgmma", 5) == 0;
    if (module->sm < instruction.form->least_sm)
        tokens_fail(&opcode, "'%.200s' needs sm_%d, and the target is sm_%d", name,
                    instruction.form->least_sm, module->sm);
    if (is_wgmma && (module->sm != 90 || !module->exact_sm))
        tokens_fail(&opcode, "'%.200s' needs the target sm_90a", name);
    parser->program->uses_wgmma |= is_wgmma;
    operands(parser, &instruction);
    append(parser, &instruction);
}

/* ---- Declarations ---- */

typedef struct Variable {
    const char *name;
    int bytes, alignment;
} Variable;

static PtxType type_directive(Tokens *tokens)
{
    PtxType type = tokens->kind == PTX_DIRECTIVE ? ptx_type_from_name(tokens->start + 1, tokens->length - 1)
                                                 : PTX_NO_TYPE;
    if (type == PTX_NO_TYPE)
        tokens_fail_expected(tokens, "a scalar type");
    tokens_next(tokens);
    return type;
}

static int alignment_directive(Tokens *tokens)
{
    int alignment = tokens_accept(tokens, ".align") ? tokens_count(tokens, 1 << 16) : 1;
    if (!is_power_of_two(alignment))
        tokens_fail(tokens, "the alignment %d is not a power of two", alignment);
    return alignment;
}

static Variable variable(Tokens *tokens)
{
    int alignment = alignment_directive(tokens);
    int64_t bytes = ceil_div(ptx_bits(type_directive(tokens)), 8);
    alignment = max_int(alignment, (int)bytes);
    if (tokens_accept(tokens, ".ptr")) {
        tokens_accept(tokens, ".global");
        alignment_directive(tokens);
    }
    const char *name = tokens_name(tokens);
    while (tokens_accept(tokens, "[")) {
        bytes *= tokens_at(tokens, "]") ? 0 : tokens_count(tokens, MAX_VARIABLE_BYTES);
        if (bytes > MAX_VARIABLE_BYTES)
            tokens_fail(tokens, "'%.60s' is over the limit of %d bytes", name, MAX_VARIABLE_BYTES);
        tokens_expect(tokens, "]");
    }
    return (Variable){name, (int)bytes, alignment};
}

static void shared_variable(Parser *parser, bool external)
{
    Variable shared = variable(&parser->tokens);
    Symbol *symbol = declare(parser, parser->scope, shared.name,
                             external ? SYMBOL_DYNAMIC_SHARED : SYMBOL_SHARED, PTX_U32);
    symbol->value = shared.bytes;
    symbol->alignment = shared.alignment;
    tokens_expect(&parser->tokens, ";");
}

static Parameter offset_variable(Parser *parser, int *end, int limit)
{
    Variable item = variable(&parser->tokens);
    int offset = place(parser, end, item.bytes, item.alignment, limit);
    declare(parser, parser->scope, item.name, SYMBOL_OFFSET, PTX_U64)->value = offset;
    return (Parameter){offset, item.bytes};
}

static void register_declaration(Parser *parser)
{
    Tokens *tokens = &parser->tokens;
    PtxType type = type_directive(tokens);
    do {
        const char *name = tokens_name(tokens);
        if (tokens_accept(tokens, "<")) {
            const char *key = arena_format(parser->arena, "%s<", name);
            declare(parser, parser->scope, key, SYMBOL_RANGE, type)->value = tokens_count(tokens, INT_MAX);
            tokens_expect(tokens, ">");
        } else {
            declare(parser, parser->scope, name, SYMBOL_REGISTER, type);
        }
    } while (tokens_accept(tokens, ","));
    tokens_expect(tokens, ";");
}

static void skip_line(Tokens *tokens, int line)
{
    while (tokens->kind != PTX_END && tokens->line == line)
        tokens_next(tokens);
}

static bool accept_pragma(Tokens *tokens)
{
    if (!tokens_accept(tokens, ".pragma"))
        return false;
    while (tokens->kind == PTX_STRING || tokens_at(tokens, ","))
        tokens_next(tokens);
    tokens_expect(tokens, ";");
    return true;
}

static void file_directive(Parser *parser)
{
    Tokens *tokens = &parser->tokens;
    SourceFile *file = ARENA_NEW(parser->arena, SourceFile, 1);
    file->number = tokens_count(tokens, INT_MAX);
    if (tokens->kind != PTX_STRING)
        tokens_fail_expected(tokens, "a file's name");
    file->name = arena_string(parser->arena, tokens->start + 1, tokens->length - 2);
    file->next = parser->module->files;
    parser->module->files = file;
    skip_line(tokens, tokens->line);
}

static void loc_directive(Parser *parser)
{
    Tokens *tokens = &parser->tokens;
    int line = tokens->line;
    parser->loc_file = tokens_count(tokens, INT_MAX);
    parser->loc_line = tokens_count(tokens, INT_MAX);
    tokens_integer(tokens);
    if (tokens_at(tokens, ","))
        skip_line(tokens, line);
}

static void body(Parser *parser)
{
    Tokens *tokens = &parser->tokens;
    tokens_expect(tokens, "{");
    while (parser->scope != parser->entry_scope || !tokens_at(tokens, "}")) {
        if (tokens_accept(tokens, "{")) {
            open_scope(parser);
        } else if (tokens_accept(tokens, "}")) {
            parser->scope = parser->scope->outer;
        } else if (tokens_accept(tokens, ".reg")) {
            register_declaration(parser);
        } else if (tokens_accept(tokens, ".loc")) {
            loc_directive(parser);
        } else if (tokens_accept(tokens, ".file")) {
            file_directive(parser);
        } else if (tokens_accept(tokens, ".shared")) {
            shared_variable(parser, false);
        } else if (tokens_accept(tokens, ".extern")) {
            tokens_expect(tokens, ".shared");
            shared_variable(parser, true);
        } else if (tokens_accept(tokens, ".local")) {
            offset_variable(parser, &parser->program->local_bytes, MAX_VARIABLE_BYTES);
            tokens_expect(tokens, ";");
        } else if (tokens->kind == PTX_DIRECTIVE) {
            if (!accept_pragma(tokens))
                tokens_fail_expected(tokens, "a statement that the simulator runs");
        } else if (!tokens_accept(tokens, ";")) {
            label_or_instruction(parser);
        }
    }
    Instruction last = instruction_here(parser);
    ptx_decode(&last, "exit");
    append(parser, &last);
    tokens_next(tokens);
}

static int extents(Tokens *tokens, int sizes[3])
{
    for (int axis = 0; axis < 3; axis++)
        sizes[axis] = axis == 0 || tokens_accept(tokens, ",") ? tokens_count(tokens, 1024) : 1;
    return sizes[0] * sizes[1] * sizes[2];
}

static void entry_directives(Parser *parser)
{
    Tokens *tokens = &parser->tokens;
    Program *program = parser->program;
    int unused[3];
    while (tokens->kind == PTX_DIRECTIVE) {
        if (tokens_accept(tokens, ".maxntid"))
            program->max_threads = extents(tokens, unused);
        else if (tokens_accept(tokens, ".reqntid"))
            program->max_threads = extents(tokens, program->required_block);
        else if (tokens_accept(tokens, ".reqnctapercluster"))
            extents(tokens, program->required_cluster);
        else if (tokens_accept(tokens, ".minnctapersm"))
            program->min_blocks = tokens_count(tokens, 64);
        else if (tokens_accept(tokens, ".maxnreg"))
            program->max_registers = tokens_count(tokens, 256);
        else if (tokens_accept(tokens, ".maxclusterrank"))
            tokens_count(tokens, 16);
        else if (!tokens_accept(tokens, ".explicitcluster") && !accept_pragma(tokens))
            tokens_fail_expected(tokens, "a kernel directive that the simulator knows");
    }
}

static void resolve_branches(Parser *parser)
{
    for (int i = 0; i < parser->branch_count; i++) {
        const Branch *branch = &parser->branches[i];
        Instruction *instruction = &parser->program->instructions[branch->instruction];
        const Symbol *label = find(parser, branch->scope, branch->label);
        if (!label || label->kind != SYMBOL_LABEL)
            arena_fail(parser->arena, TG_ERROR_INPUT, "PTX line %d: there is no label '%.60s'",
                       instruction->line, branch->label);
        instruction->target = label->value;
    }
}

static void entry(Parser *parser)
{
    Tokens *tokens = &parser->tokens;
    Program *program = ARENA_NEW(parser->arena, Program, 1);
    if (!parser->module->sm)
        tokens_fail(tokens, "a .target must come before the first kernel");
    program->module = parser->module;
    program->name = tokens_name(tokens);
    parser->program = program;
    parser->instruction_capacity = parser->preset_capacity = parser->parameter_capacity = 0;
    parser->register_capacity = parser->branch_count = parser->loc_line = 0;
    parser->static_shared_end = SHARED_START;
    parser->dynamic_alignment = 16;
    tokens->origin = NULL;
    open_scope(parser);
    parser->entry_scope = parser->scope;
    declare(parser, parser->scope, "_", SYMBOL_REGISTER, PTX_NO_TYPE);

    if (tokens_accept(tokens, "(") && !tokens_accept(tokens, ")")) {
        do {
            tokens_expect(tokens, ".param");
            program->parameters = arena_grow(parser->arena, program->parameters, program->parameter_count,
                                             &parser->parameter_capacity, sizeof(Parameter));
            program->parameters[program->parameter_count++] =
                offset_variable(parser, &program->parameter_bytes, MAX_PARAMETER_BYTES);
        } while (tokens_accept(tokens, ","));
        tokens_expect(tokens, ")");
    }
    entry_directives(parser);
    body(parser);
    resolve_branches(parser);
    parser->scope = parser->scope->outer;
    program->dynamic_shared_start = (int)round_up(parser->static_shared_end, parser->dynamic_alignment);
    program->allowed_dynamic_shared = DEFAULT_DYNAMIC_SHARED - (parser->static_shared_end - SHARED_START);
    program->next = parser->module->programs;
    parser->module->programs = program;
}

static void target_directive(Parser *parser)
{
    Tokens *tokens = &parser->tokens;
    char *end = NULL;
    long sm = strncmp(tokens->start, "sm_", 3) == 0 ? strtol(tokens->start + 3, &end, 10) : 0;
    if (sm < 50 || sm > 999)
        tokens_fail_expected(tokens, "a target such as sm_90a");
    parser->module->sm = (int)sm;
    parser->module->exact_sm = *end == 'a';
    do
        tokens_name(tokens);
    while (tokens_accept(tokens, ","));
}

static void skip_section(Tokens *tokens)
{
    while (!tokens_accept(tokens, "}")) {
        if (tokens->kind == PTX_END)
            tokens_fail_expected(tokens, "'}'");
        tokens_next(tokens);
    }
}

static void module_directive(Parser *parser)
{
    Tokens *tokens = &parser->tokens;
    bool external = tokens_accept(tokens, ".extern");
    if (!tokens_accept(tokens, ".visible"))
        tokens_accept(tokens, ".weak");
    if (tokens_accept(tokens, ".version"))
        tokens_next(tokens);
    else if (tokens_accept(tokens, ".target"))
        target_directive(parser);
    else if (tokens_accept(tokens, ".address_size"))
        tokens_expect(tokens, "64");
    else if (tokens_accept(tokens, ".file"))
        file_directive(parser);
    else if (tokens_accept(tokens, ".section"))
        skip_section(tokens);
    else if (tokens_accept(tokens, ".shared"))
        shared_variable(parser, external);
    else if (tokens_accept(tokens, ".entry"))
        entry(parser);
    else if (!accept_pragma(tokens))
        tokens_fail_expected(tokens,
                             "a kernel, a shared variable or another directive that the simulator knows");
}

typedef struct Job {
    PtxModule *module;
    const char *text;
} Job;

static void parse_module(Arena *arena, void *context)
{
    const Job *job = context;
    Parser parser = {.arena = arena, .module = job->module, .buckets = ARENA_NEW(arena, Symbol *, BUCKETS)};
    parser.tokens = tokens_start(arena, arena_string(arena, job->text, strlen(job->text)));
    open_scope(&parser);
    while (parser.tokens.kind != PTX_END)
        module_directive(&parser);
    if (!job->module->programs)
        tokens_fail(&parser.tokens, "the module has no kernel");
}

tg_status ptx_parse(const char *text, PtxModule **module)
{
    Job job = {calloc(1, sizeof(PtxModule)), text};
    *module = NULL;
    if (!job.module)
        return error_set(TG_ERROR_MEMORY, "out of memory for a PTX module");
    tg_status status = arena_run(&job.module->arena, parse_module, &job);
    if (status == TG_OK)
        *module = job.module;
    else
        ptx_free(job.module);
    return status;
}

void ptx_free(PtxModule *module)
{
    if (module)
        arena_free(&module->arena);
    free(module);
}
