/* Tile IR as the text that a person would have written.
 *
 * A pure value with no name and one use is written where it is used, and one with no use is left out. Every
 * other value gets a `let`, and so has a name once the text is parsed. That is why printing is a fixed point:
 * the second time, each choice is already made. */
#include <math.h>

#include "ir/grammar.h"
#include "ir/lexer.h"
#include "ir/syntax.h"

enum { MOST_INLINED_OPS = 6, MOST_HINT_LENGTH = LEXER_MAX_NAME - 16 };

typedef struct Plan {
    int uses;
    Value user;  /* the last one */
    int effects; /* nodes before it that are not pure */
    int weight;  /* ops in its expression */
    bool reads;  /* its expression names a variable */
    bool inlined;
    const char *name; /* once it is declared */
    int next_suffix;  /* for others that want its name */
} Plan;

typedef struct Printer {
    const Module *module;
    Text text;
    Plan *plans;
    Scope scope;
    int depth;
    int scope_starts[IR_MAX_DEPTH + 2];
    Value noted; /* the latest node whose note has been dealt with */
} Printer;

static const Node *node_of(const Printer *p, Value value)
{
    return ir_node(p->module, value);
}

static bool is_constant(const Printer *p, Value value)
{
    return node_of(p, value)->op == OP_CONSTANT;
}

static bool is_integer(const Printer *p, Value value, int64_t integer)
{
    const Node *node = node_of(p, value);
    return node->op == OP_CONSTANT && node->type.element == TG_I32 && node->constant.integer == integer;
}

static bool is_parameter(const Node *node)
{
    return node->op == OP_SCALAR || node->op == OP_TENSOR;
}

/* ---- Deciding what gets a line ---- */

static void count_uses(Printer *p)
{
    p->plans[p->module->grid].uses = 1;
    p->plans[p->module->grid].user = p->module->grid;
    for (Value value = p->module->node_count - 1; value > 0; value--) {
        const Node *node = node_of(p, value);
        if (op_has(node->op, OP_PURE) && p->plans[value].uses == 0)
            continue;
        for (int i = 0; i < node->operand_count; i++)
            if (p->plans[node->operands[i]].uses++ == 0)
                p->plans[node->operands[i]].user = value;
    }
}

static bool may_inline(const Printer *p, Value value)
{
    const Node *node = node_of(p, value);
    const Plan *plan = &p->plans[value];
    if (node->op == OP_CONSTANT)
        return true;
    if (!op_has(node->op, OP_PURE) || node->name)
        return false;
    if (node->operand_count == 0 || node->op == OP_FIELD)
        return true;
    /* It must move neither into a loop nor past a change to what it reads. */
    return plan->uses == 1 && plan->weight <= MOST_INLINED_OPS &&
           node_of(p, plan->user)->block == node->block &&
           (!plan->reads || p->plans[plan->user].effects == plan->effects);
}

static void plan_lines(Printer *p)
{
    count_uses(p);
    for (Value value = 2; value < p->module->node_count; value++)
        p->plans[value].effects = p->plans[value - 1].effects + !op_has(node_of(p, value - 1)->op, OP_PURE);
    for (Value value = 1; value < p->module->node_count; value++) {
        const Node *node = node_of(p, value);
        Plan *plan = &p->plans[value];
        plan->weight = node->op != OP_CONSTANT && node->op != OP_FIELD;
        for (int i = 0; i < node->operand_count; i++) {
            const Plan *operand = &p->plans[node->operands[i]];
            plan->weight += operand->inlined ? operand->weight : 0;
            plan->reads |= operand->inlined ? operand->reads : node_of(p, node->operands[i])->op == OP_VAR;
        }
        plan->inlined = may_inline(p, value);
    }
}

/* ---- Names ---- */

static char *identifier(Arena *arena, const char *hint, size_t most)
{
    char *name = arena_format(arena, "%s%.*s", is_name_start(*hint) ? "" : "_", (int)most, hint);
    for (char *c = name; *c; c++)
        if (!is_name_part(*c))
            *c = '_';
    return grammar_is_reserved(name) ? arena_format(arena, "%s_", name) : name;
}

static const char *declare(Printer *p, Value value, const char *otherwise)
{
    Arena *arena = p->text.arena;
    const char *hint = node_of(p, value)->name;
    const char *stem = hint ? identifier(arena, hint, LEXER_MAX_NAME) : otherwise;
    const char *name = stem;
    for (Plan *owner = scope_find(&p->scope, stem); owner && scope_find(&p->scope, name);)
        name = arena_format(arena, "%.*s_%d", MOST_HINT_LENGTH, stem, 2 + owner->next_suffix++);
    scope_add(arena, &p->scope, name, &p->plans[value]);
    return p->plans[value].name = name;
}

/* ---- Expressions ---- */

static void print_value(Printer *p, Value value, Precedence context);

/* A bare number is an i32 or an f32, unless another operand settles its type. */
static void print_constant(Printer *p, const Node *node, bool settled)
{
    tg_type type = node->type.element;
    bool wrapped = !settled && type != TG_I32 && type != TG_F32 && type != TG_BOOL;
    if (wrapped)
        text_format(&p->text, "%s(", type_name(type));
    if (type == TG_BOOL)
        text_add(&p->text, node->constant.integer ? "true" : "false");
    else if (type_is_float(type) && isnan(node->constant.real))
        text_add(&p->text, "nan");
    else if (type_is_float(type))
        text_real(&p->text, node->constant.real, type != TG_F64);
    else if (node->constant.integer == INT64_MIN)
        text_add(&p->text, "(-9223372036854775807 - 1)");
    else
        text_format(&p->text, "%lld", (long long)node->constant.integer);
    if (wrapped)
        text_add(&p->text, ")");
}

static void print_operand(Printer *p, const Node *node, int index, Precedence context)
{
    if (!is_constant(p, node->operands[index])) {
        print_value(p, node->operands[index], context);
        return;
    }
    bool settled = false;
    for (int i = node->op == OP_SELECT; i < node->operand_count; i++)
        settled |= op_has(node->op, OP_ELEMENTWISE) && !is_constant(p, node->operands[i]);
    print_constant(p, node_of(p, node->operands[index]), settled);
}

static void print_call(Printer *p, const Node *node)
{
    text_add(&p->text, node->op == OP_CAST ? type_name(node->type.element) : op_table[node->op].name);
    text_add(&p->text, "(");
    for (int i = 0; i < node->operand_count; i++) {
        text_add(&p->text, i ? ", " : "");
        print_operand(p, node, i, BINDS_CHOICE);
    }
    if (node->op == OP_BITCAST)
        text_format(&p->text, ", %s", type_name(node->type.element));
    text_add(&p->text, ")");
}

static void print_range(Printer *p, const Node *slice, Axis axis)
{
    const Type *whole = &node_of(p, slice->operands[0])->type;
    Value start = slice->operands[slice->operand_count - 4 + axis];
    Value extent = slice->operands[slice->operand_count - 2 + axis];
    if (whole->kind != KIND_TENSOR && is_integer(p, start, 0) && is_integer(p, extent, whole->shape[axis])) {
        text_add(&p->text, ":");
        return;
    }
    print_value(p, start, BINDS_SUM);
    if (!is_integer(p, extent, 1)) {
        text_add(&p->text, " +: ");
        print_value(p, extent, BINDS_SUM);
    }
}

static void print_slice(Printer *p, const Node *node)
{
    const Node *whole = node_of(p, node->operands[0]);
    print_value(p, node->operands[0], BINDS_POSTFIX);
    text_add(&p->text, "[");
    for (int i = 1; i < node->operand_count - 4; i++) {
        print_value(p, node->operands[i], BINDS_CHOICE);
        text_add(&p->text, ", ");
    }
    if (whole->op != OP_TENSOR || whole->operand_count > 1 || !is_integer(p, node->operands[1], 0) ||
        !is_integer(p, node->operands[3], 1)) {
        print_range(p, node, AXIS_ROW);
        text_add(&p->text, ", ");
    }
    print_range(p, node, AXIS_COLUMN);
    text_add(&p->text, "]");
}

static const Operator *operator_of(const Printer *p, const Node *node)
{
    bool swapped = (node->op == OP_LT || node->op == OP_LE) && is_constant(p, node->operands[0]);
    return operator_for(node->op, swapped, node->type.element == TG_BOOL);
}

static void print_operator(Printer *p, const Node *node, const Operator *infix)
{
    if (infix->binds == BINDS_PREFIX) {
        text_add(&p->text, infix->text);
        print_operand(p, node, 0, BINDS_POSTFIX);
        return;
    }
    /* Few readers know where the bit operators rank, so they never mix with others unbracketed. */
    bool bits = infix->binds > BINDS_COMPARISON && infix->binds < BINDS_SUM;
    bool compares = infix->binds == BINDS_COMPARISON;
    Precedence right = bits ? BINDS_PREFIX : compares ? BINDS_SUM : infix->binds + 1;
    print_operand(p, node, infix->swapped, bits || compares ? right : infix->binds);
    text_format(&p->text, " %s ", infix->text);
    print_operand(p, node, !infix->swapped, right);
}

static void print_expression(Printer *p, Value value, Precedence context)
{
    const Node *node = node_of(p, value);
    const Operator *infix = operator_of(p, node);
    bool bracketed = context > (infix ? infix->binds : node->op == OP_SELECT ? BINDS_CHOICE : BINDS_POSTFIX);
    text_add(&p->text, bracketed ? "(" : "");
    if (infix) {
        print_operator(p, node, infix);
    } else if (node->op == OP_CONSTANT) {
        print_constant(p, node, false);
    } else if (node->op == OP_SELECT) {
        print_operand(p, node, 0, BINDS_EITHER);
        text_add(&p->text, " ? ");
        print_operand(p, node, 1, BINDS_EITHER);
        text_add(&p->text, " : ");
        print_operand(p, node, 2, BINDS_CHOICE);
    } else if (node->op == OP_SLICE) {
        print_slice(p, node);
    } else if (node->op == OP_FIELD) {
        text_format(&p->text, "%s.%s", p->plans[node->operands[0]].name, p->plans[node->operands[1]].name);
    } else {
        print_call(p, node);
    }
    text_add(&p->text, bracketed ? ")" : "");
}

static void print_value(Printer *p, Value value, Precedence context)
{
    if (p->plans[value].inlined)
        print_expression(p, value, context);
    else
        text_add(&p->text, p->plans[value].name);
}

/* ---- Lines ---- */

static void indent(Printer *p)
{
    for (int i = 0; i < p->depth; i++)
        text_add(&p->text, "    ");
}

static void blank_line(Printer *p)
{
    char last = p->text.data[p->text.length - 2];
    if (last != '\n' && last != '{')
        text_add(&p->text, "\n");
}

static size_t trimmed(const char *text, size_t length)
{
    while (length && (unsigned char)text[length - 1] <= ' ')
        length--;
    return length;
}

static bool is_blank(const char *prose)
{
    return !prose || trimmed(prose, strlen(prose)) == 0;
}

static void print_comment(Printer *p, const char *prose)
{
    if (is_blank(prose))
        return;
    const char *end = prose + trimmed(prose, strlen(prose));
    blank_line(p);
    for (const char *line = prose; line < end; line += strcspn(line, "\n") + 1) {
        size_t length = trimmed(line, strcspn(line, "\n"));
        indent(p);
        text_add(&p->text, length ? "# " : "#");
        for (size_t i = 0; i < length; i++)
            text_append(&p->text, (unsigned char)line[i] < ' ' ? " " : line + i, 1);
        text_add(&p->text, "\n");
    }
}

/* A note belongs to the next node that is not pure, and stands above the lets that lead up to it. */
static void start_line(Printer *p, Value value)
{
    if (value > p->noted) {
        while (value < p->module->node_count &&
               (op_has(node_of(p, value)->op, OP_PURE) || is_parameter(node_of(p, value))))
            value++;
        p->noted = value;
        if (value < p->module->node_count)
            print_comment(p, node_of(p, value)->note);
    }
    indent(p);
}

static void open_block(Printer *p, int scope_start)
{
    p->scope_starts[p->depth++] = scope_start;
    text_add(&p->text, " {");
}

/* Takes back one level of the line's indent. */
static void close_block(Printer *p)
{
    scope_truncate(&p->scope, p->scope_starts[--p->depth]);
    p->text.length -= 4;
    text_add(&p->text, "}");
}

static void print_scalar(Printer *p, Value value)
{
    const Node *node = node_of(p, value);
    text_format(&p->text, "scalar %s: %s", declare(p, value, "scalar"), type_name(node->type.element));
    if (node->multiple > 1)
        text_format(&p->text, ", multiple %d", node->multiple);
}

static void print_tensor(Printer *p, Value value)
{
    const Node *node = node_of(p, value);
    text_format(&p->text, "tensor %s: %s[", declare(p, value, "tensor"), type_name(node->type.element));
    for (int axis = 0; axis < node->operand_count; axis++) {
        text_add(&p->text, axis ? ", " : "");
        print_value(p, node->operands[axis], BINDS_CHOICE);
    }
    text_add(&p->text, "]");
    if (node->tensor.align != DEFAULT_ALIGN)
        text_format(&p->text, ", align %d", node->tensor.align);
    if (node->tensor.strided)
        text_add(&p->text, ", strided");
    if (node->tensor.streamed)
        text_add(&p->text, ", streamed");
    for (int axis = 0; axis < node->operand_count; axis++)
        if (node->tensor.unchecked >> axis & 1)
            text_format(&p->text, ", unchecked %d", axis);
}

static void print_shared(Printer *p, Value value)
{
    const Node *node = node_of(p, value);
    text_format(&p->text, "%s: %s[%d, %d]", declare(p, value, "tile"), type_name(node->type.element),
                node->type.shape[AXIS_ROW], node->type.shape[AXIS_COLUMN]);
    if (node->shared.padded)
        text_format(&p->text, ", padded %d", node->shared.padding);
    if (node->shared.over)
        text_format(&p->text, ", over %s", p->plans[node->shared.over].name);
}

static void print_pipe(Printer *p, Value pipe)
{
    PipeFacts facts = node_of(p, pipe)->pipe;
    text_format(&p->text, "pipe %s: stages %d%s", declare(p, pipe, "pipe"), facts.depth,
                facts.drained ? ", tma, drained"
                : facts.tma   ? ", tma"
                              : "");
    open_block(p, p->scope.count);
    text_add(&p->text, "\n");

    /* Its tiles are named apart from everything else. */
    p->scope.hidden_to = p->scope.count;
    for (Value value = pipe + 1; value < p->module->node_count; value++) {
        const Node *node = node_of(p, value);
        if (node->op == OP_SHARED && node->shared.pipe == pipe) {
            print_comment(p, node->note);
            indent(p);
            print_shared(p, value);
            text_add(&p->text, "\n");
        }
    }
    p->scope.hidden_to = 0;
    indent(p);
    close_block(p);
}

static void print_assignment(Printer *p, const Node *node)
{
    const Node *value = node_of(p, node->operands[1]);
    bool arithmetic =
        value->op == OP_ADD || value->op == OP_SUB || value->op == OP_MUL || value->op == OP_DIV;
    print_value(p, node->operands[0], BINDS_CHOICE);
    if (arithmetic && p->plans[node->operands[1]].inlined && value->operands[0] == node->operands[0]) {
        text_format(&p->text, " %s= ", operator_of(p, value)->text);
        print_operand(p, value, 1, BINDS_CHOICE);
    } else {
        text_add(&p->text, " = ");
        print_value(p, node->operands[1], BINDS_CHOICE);
    }
}

static void print_for(Printer *p, Value value)
{
    const Node *node = node_of(p, value);
    int scope_start = p->scope.count;
    text_format(&p->text, "for %s in ", declare(p, value, "i"));
    print_value(p, node->operands[0], BINDS_PREFIX);
    text_add(&p->text, "..");
    print_value(p, node->operands[1], BINDS_PREFIX);
    if (!is_integer(p, node->operands[2], 1)) {
        text_add(&p->text, " step ");
        print_value(p, node->operands[2], BINDS_CHOICE);
    }
    open_block(p, scope_start);
}

static void print_role(Printer *p, Value value)
{
    static const char *const settings[] = {" warps ", ", registers ", ", teams "};
    const Node *node = node_of(p, value);
    int scope_start = p->scope.count;
    text_format(&p->text, "role %s:", declare(p, value, "team"));
    for (int i = 0; i < COUNT_OF(settings); i++) {
        if (i == 0 || !is_integer(p, node->operands[i], i - 1)) {
            text_add(&p->text, settings[i]);
            print_value(p, node->operands[i], BINDS_CHOICE);
        }
    }
    open_block(p, scope_start);
}

static void print_statement(Printer *p, Value value)
{
    const Node *node = node_of(p, value);
    if ((node->op == OP_PIPE || node->op == OP_ROLE) && is_blank(node->note))
        blank_line(p);
    start_line(p, value);
    switch (node->op) {
    case OP_PIPE:
        print_pipe(p, value);
        break;
    case OP_SHARED:
        text_add(&p->text, "shared ");
        print_shared(p, value);
        break;
    case OP_VAR:
        text_format(&p->text, "var %s = ", declare(p, value, "v"));
        print_value(p, node->operands[0], BINDS_CHOICE);
        break;
    case OP_ASSIGN:
        print_assignment(p, node);
        break;
    case OP_FOR:
        print_for(p, value);
        break;
    case OP_ROLE:
        print_role(p, value);
        break;
    case OP_IF:
        text_add(&p->text, "if ");
        print_value(p, node->operands[0], BINDS_CHOICE);
        open_block(p, p->scope.count);
        break;
    case OP_ELSE:
        close_block(p);
        text_add(&p->text, " else");
        open_block(p, p->scope.count);
        break;
    case OP_END:
        close_block(p);
        break;
    default:
        if (node->type.kind != KIND_VOID)
            text_format(&p->text,
                        "let %s = ", declare(p, value, node->type.kind == KIND_STAGE ? "stage" : "t"));
        print_expression(p, value, BINDS_CHOICE);
    }
    text_add(&p->text, "\n");
}

static void print_grid(Printer *p)
{
    text_add(&p->text, "grid ");
    print_value(p, p->module->grid, BINDS_CHOICE);
    text_add(&p->text, "\n");
}

static void print_heading(Printer *p)
{
    const Module *module = p->module;
    text_format(&p->text, "tilegen %d\n\n", GRAMMAR_VERSION);
    print_comment(p, module->description);
    text_format(&p->text, "kernel %s\n\n", identifier(p->text.arena, module->name, LEXER_MAX_NAME));
    for (Value value = 1; value < module->node_count; value++) {
        const Node *node = node_of(p, value);
        if (is_parameter(node)) {
            print_comment(p, node->note);
            (node->op == OP_SCALAR ? print_scalar : print_tensor)(p, value);
            text_add(&p->text, "\n");
        }
    }

    blank_line(p);
    text_format(&p->text, "launch warps %d", module->warps);
    if (module->cluster[AXIS_ROW] * module->cluster[AXIS_COLUMN] > 1)
        text_format(&p->text, ", cluster [%d, %d]", module->cluster[AXIS_ROW], module->cluster[AXIS_COLUMN]);
    if (module->blocks_per_sm != 1)
        text_format(&p->text, ", blocks_per_sm %d", module->blocks_per_sm);
    text_format(&p->text, "%s%s\n", module->dependent_launch ? ", dependent" : "",
                module->followed ? ", followed" : "");
}

Text ir_print(Arena *arena, const Module *module)
{
    Printer *p = ARENA_NEW(arena, Printer, 1);
    p->module = module;
    p->text = text_new(arena);
    p->plans = ARENA_NEW(arena, Plan, module->node_count);
    plan_lines(p);

    print_heading(p);
    bool grid_is_plain = is_constant(p, module->grid) || is_parameter(node_of(p, module->grid));
    if (grid_is_plain)
        print_grid(p);
    for (Value value = 1; value < module->node_count; value++) {
        const Node *node = node_of(p, value);
        bool unused = op_has(node->op, OP_PURE) && p->plans[value].uses == 0;
        bool in_pipe = node->op == OP_SHARED && node->shared.pipe;
        if (!unused && !in_pipe && !p->plans[value].inlined && !is_parameter(node))
            print_statement(p, value);
        if (value == module->grid && !grid_is_plain)
            print_grid(p);
    }
    return p->text;
}
