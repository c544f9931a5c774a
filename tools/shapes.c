/* The header is the first row that names m, n and k when cut at commas, semicolons or tabs; the rows above it
 * are a title. Cells follow RFC 4180. Rows that are empty, start with # or repeat the header are passed over.
 */
#include "tools/shapes.h"

#include <ctype.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

#include "base/text.h"

enum { MAX_COLUMNS = 256, MAX_CELL_BYTES = 4096, MAX_TITLE_ROWS = 100, MAX_ROWS = 100000 };

typedef enum Column {
    COLUMN_M,
    COLUMN_N,
    COLUMN_K,
    COLUMN_BATCH,
    COLUMN_DTYPE,
    COLUMN_OUT_DTYPE,
    COLUMN_LAYOUT,
    COLUMN_GROUP,
    COLUMN_RESULT, /* what `bench` adds, so that its output is a list again */
    COLUMN_UNKNOWN,
} Column;

/* In lower case, without spaces, hyphens or underscores. */
static const char *const column_names[COLUMN_UNKNOWN][4] = {
    [COLUMN_M] = {"m"},
    [COLUMN_N] = {"n"},
    [COLUMN_K] = {"k"},
    [COLUMN_BATCH] = {"batch", "batchsize", "batchcount", "batches"},
    [COLUMN_DTYPE] = {"dtype", "type", "datatype"},
    [COLUMN_OUT_DTYPE] = {"outdtype"},
    [COLUMN_LAYOUT] = {"layout"},
    [COLUMN_GROUP] = {"group"},
    [COLUMN_RESULT] = {"tilegenus", "cublasltus", "ratio", ""},
};

typedef struct Reader {
    Arena *arena;
    const char *file_name, *next;
    char separator;
    int line, next_line;
    const char *cells[MAX_COLUMNS];
    int cell_count;
    const char *fault; /* why the row could not be cut into cells */
} Reader;

PRINTF_LIKE(2) _Noreturn static void fail(const Reader *reader, const char *format, ...)
{
    Text message = text_new(reader->arena);
    va_list arguments;
    va_start(arguments, format);
    text_format_list(&message, format, arguments);
    va_end(arguments);
    arena_fail(reader->arena, TG_ERROR_INPUT, "%s:%d: %s", reader->file_name, reader->line, message.data);
}

/* ---- Rows and cells ---- */

static bool ends_line(const char *at)
{
    return *at == '\n' || (*at == '\r' && at[1] != '\n');
}

/* Spreadsheets pad with no-break spaces too. */
static size_t space_bytes(const char *at)
{
    return strncmp(at, "\xC2\xA0", 2) == 0 ? 2 : isspace((unsigned char)*at) != 0;
}

static const char *trimmed(Arena *arena, const char *cell)
{
    while (space_bytes(cell))
        cell += space_bytes(cell);
    size_t length = 0;
    for (size_t at = 0; cell[at];) {
        size_t space = space_bytes(cell + at);
        at += space ? space : 1;
        length = space ? length : at;
    }
    return length ? arena_string(arena, cell, length) : "";
}

static const char *read_cell(Reader *reader)
{
    char cell[MAX_CELL_BYTES];
    size_t length = 0;
    const char *at = reader->next + strspn(reader->next, " ");
    bool quoted = *at == '"';
    for (at += quoted; *at && (quoted || (*at != reader->separator && !ends_line(at))); at++) {
        if (quoted && *at == '"' && *++at != '"') {
            quoted = false;
            at--;
            continue;
        }
        if (length + 1 == sizeof cell) {
            reader->fault = "a cell is over the limit of 4095 bytes; is a closing quote missing?";
            break;
        }
        reader->next_line += ends_line(at);
        cell[length++] = *at;
    }
    if (quoted && !reader->fault)
        reader->fault = "a quote is never closed";
    cell[length] = '\0';
    reader->next = at;
    return trimmed(reader->arena, cell);
}

static void skip_line(Reader *reader)
{
    while (*reader->next && !ends_line(reader->next))
        reader->next++;
    reader->next += *reader->next != '\0';
    reader->next_line++;
}

/* Empty cells at the end of the row are not counted. */
static void read_row(Reader *reader)
{
    reader->line = reader->next_line;
    reader->cell_count = 0;
    reader->fault = NULL;
    for (int index = 0; !reader->fault; index++, reader->next++) {
        const char *cell = read_cell(reader);
        if (index < MAX_COLUMNS)
            reader->cells[index] = cell;
        else if (*cell)
            reader->fault = "the row is over the limit of 256 columns";
        if (*cell && index < MAX_COLUMNS)
            reader->cell_count = index + 1;
        if (*reader->next != reader->separator)
            break;
    }
    skip_line(reader);
}

/* ---- The header ---- */

static Column column_named(const char *cell)
{
    char name[16];
    size_t length = 0;
    for (; *cell && length + 1 < sizeof name; cell++)
        if (!strchr(" -_", *cell))
            name[length++] = (char)tolower((unsigned char)*cell);
    name[length] = '\0';
    for (Column column = 0; column < COLUMN_UNKNOWN; column++)
        for (int i = 0; i < COUNT_OF(column_names[column]) && column_names[column][i]; i++)
            if (strcmp(name, column_names[column][i]) == 0)
                return column;
    return COLUMN_UNKNOWN;
}

static bool is_header(const Reader *reader)
{
    unsigned named = 0, sizes = 1U << COLUMN_M | 1U << COLUMN_N | 1U << COLUMN_K;
    for (int i = 0; i < reader->cell_count; i++)
        named |= 1U << column_named(reader->cells[i]);
    return !reader->fault && (named & sizes) == sizes;
}

static bool is_comment(const char *line)
{
    line += strspn(line, " \t");
    return *line == '#' && !strchr(",;\t", line[1]); /* a column of row numbers may be called # */
}

static void find_header(Reader *reader)
{
    for (; *reader->next && reader->next_line <= MAX_TITLE_ROWS + 1; skip_line(reader)) {
        for (const char *separator = ",;\t"; *separator && !is_comment(reader->next); separator++) {
            Reader trial = *reader;
            trial.separator = *separator;
            read_row(&trial);
            if (is_header(&trial)) {
                *reader = trial;
                return;
            }
        }
    }
    arena_fail(reader->arena, TG_ERROR_INPUT,
               "%s has no header row with the columns m, n and k in its first %d lines: start it with "
               "m,n,k or with group,m,n,k,batch,dtype,layout",
               reader->file_name, MAX_TITLE_ROWS + 1);
}

static void refuse_flags_for(const Reader *reader, Column column, const char *name, const tg_problem *base)
{
    const char *flags[COLUMN_UNKNOWN + 1] = {
        [COLUMN_M] = base->m != NOT_GIVEN ? "-m" : NULL,
        [COLUMN_N] = base->n != NOT_GIVEN ? "-n" : NULL,
        [COLUMN_K] = base->k != NOT_GIVEN ? "-k" : NULL,
        [COLUMN_BATCH] = base->batch != NOT_GIVEN ? "--batch" : NULL,
        [COLUMN_DTYPE] = base->dtype ? "--dtype" : NULL,
        [COLUMN_OUT_DTYPE] = base->out_dtype ? "--out-dtype" : NULL,
        [COLUMN_LAYOUT] = base->trans_a || base->trans_b ? "--trans-a or --trans-b" : NULL,
    };
    if (flags[column])
        fail(reader, "the column '%s' and the flag %s give the same thing: leave out one of them", name,
             flags[column]);
}

/* ---- Values ---- */

/* 4.096e+03, as numpy.savetxt writes. -1 for 1.05E+06, where a spreadsheet has dropped digits. */
static int64_t scientific_size(const char *cell)
{
    size_t decimals = isdigit((unsigned char)cell[0]) && cell[1] == '.' ? strspn(cell + 2, "0123456789") : 0;
    if (decimals == 0 || tolower((unsigned char)cell[2 + decimals]) != 'e')
        return -1;
    const char *end;
    double value = parse_real(cell, &end);
    bool exact = !*end && value == floor(value) && value < pow(10, (double)decimals + 1);
    return exact ? (int64_t)fmin(value, MAX_EXTENT + 1) : -1;
}

/* 4096.0 is what a table of floats saves. 4.096 and 4,000 could be thousands or not, so they are refused. */
static int64_t plain_size(const Reader *reader, const char *name, const char *cell)
{
    const char *digits = cell + (*cell == '+'), *end = digits + strspn(digits, "0123456789");
    size_t zeros = *end == '.' || *end == ',' ? strspn(end + 1, "0") : 0;
    bool whole = !*end || (zeros > 0 && !end[1 + zeros] && (zeros != 3 || end - digits > 3));
    if (end == digits || !whole)
        fail(reader, "%s is '%s': write a whole number in plain digits, with no separators, such as 4096",
             name, cell);
    return strtoll(digits, NULL, 10);
}

static int64_t parse_size(const Reader *reader, const char *name, const char *cell)
{
    int64_t value = scientific_size(cell);
    if (value < 0)
        value = plain_size(reader, name, cell);
    if (value > MAX_EXTENT)
        fail(reader, "%s is %s, over the limit of %d", name, cell, MAX_EXTENT);
    return value;
}

static tg_type parse_type(const Reader *reader, const char *name, const char *cell, tg_type last)
{
    tg_type type = type_from_name(cell);
    if (type == TG_TYPE_DEFAULT || type > last)
        fail(reader, "%s is '%s': write one of " INPUT_TYPE_NAMES "%s", name, cell,
             last == TG_I32 ? " i32" : "");
    return type;
}

static void parse_layout(const Reader *reader, const char *cell, tg_problem *problem)
{
    if (strlen(cell) != 2 || strspn(cell, "ntNT") != 2)
        fail(reader, "layout is '%s': write nn, nt, tn or tt, with t where A, then B, is transposed", cell);
    problem->trans_a = tolower((unsigned char)cell[0]) == 't';
    problem->trans_b = tolower((unsigned char)cell[1]) == 't';
}

static bool is_utf8(const char *string)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), before = uselocale(utf8);
    bool valid = mbstowcs(NULL, string, 0) != (size_t)-1;
    uselocale(before);
    if (utf8)
        freelocale(utf8);
    return valid;
}

static const char *parse_group(const Reader *reader, const char *cell)
{
    if (!is_utf8(cell))
        fail(reader, "the group's name is not UTF-8: save the list as CSV UTF-8");
    char *group = arena_string(reader->arena, cell, strlen(cell));
    for (char *at = group; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = ' ';
    return trimmed(reader->arena, group);
}

static void parse_cell(const Reader *reader, Column column, const char *cell, Shape *shape)
{
    tg_problem *problem = &shape->problem;
    int64_t *sizes[] = {&problem->m, &problem->n, &problem->k, &problem->batch};
    if (!*cell && column <= COLUMN_LAYOUT && column != COLUMN_BATCH && column != COLUMN_OUT_DTYPE)
        fail(reader, "%s is empty: fill it in, or start the line with # to pass over it",
             column_names[column][0]);
    if (!*cell)
        return;
    if (column <= COLUMN_BATCH)
        *sizes[column] = parse_size(reader, column_names[column][0], cell);
    else if (column == COLUMN_DTYPE)
        problem->dtype = parse_type(reader, "dtype", cell, TG_I8);
    else if (column == COLUMN_OUT_DTYPE)
        problem->out_dtype = parse_type(reader, "out_dtype", cell, TG_I32);
    else if (column == COLUMN_LAYOUT)
        parse_layout(reader, cell, problem);
    else if (column == COLUMN_GROUP)
        shape->group = parse_group(reader, cell);
}

/* ---- The list ---- */

/* Returns the names of the unknown columns. */
static const char *read_columns(const Reader *reader, const tg_problem *base, Column *columns)
{
    Text ignored = text_new(reader->arena);
    unsigned seen = 0;
    for (int i = 0; i < reader->cell_count; i++) {
        Column column = columns[i] = column_named(reader->cells[i]);
        if (column < COLUMN_RESULT && (seen >> column & 1))
            fail(reader, "two columns give %s: remove one", column_names[column][0]);
        seen |= 1U << column;
        refuse_flags_for(reader, column, reader->cells[i], base);
        if (column == COLUMN_UNKNOWN)
            text_format(&ignored, "%s'%s'", ignored.length ? ", " : "", reader->cells[i]);
    }
    return ignored.data;
}

static bool repeats_header(const Reader *reader, const Column *columns, int column_count)
{
    for (int i = 0; i < column_count; i++)
        if (i >= reader->cell_count || column_named(reader->cells[i]) != columns[i])
            return false;
    return true;
}

ShapeList shapes_parse(Arena *arena, const char *file_name, const char *text, const tg_problem *base)
{
    Reader reader = {.arena = arena, .file_name = file_name, .next_line = 1};
    reader.next = strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? text + 3 : text;
    find_header(&reader);
    Column columns[MAX_COLUMNS];
    int column_count = reader.cell_count;
    ShapeList list = {.ignored = read_columns(&reader, base, columns)};
    while (*reader.next) {
        if (is_comment(reader.next)) {
            skip_line(&reader);
            continue;
        }
        read_row(&reader);
        if (reader.fault)
            fail(&reader, "%s", reader.fault);
        if (reader.cell_count == 0 || repeats_header(&reader, columns, column_count))
            continue;
        if (reader.cell_count > column_count)
            fail(&reader, "the row has %d cells and the header %d; does a number or a name hold a '%c'?",
                 reader.cell_count, column_count, reader.separator);
        if (list.count == MAX_ROWS)
            fail(&reader, "the list is over the limit of %d rows: split it", MAX_ROWS);
        Shape shape = {.group = "", .line = reader.line, .problem = *base};
        for (int i = 0; i < column_count; i++)
            parse_cell(&reader, columns[i], i < reader.cell_count ? reader.cells[i] : "", &shape);
        list.items = arena_grow(arena, list.items, list.count, &list.capacity, sizeof shape);
        list.items[list.count++] = shape;
    }
    if (list.count == 0)
        arena_fail(arena, TG_ERROR_INPUT, "%s has no rows below its header", file_name);
    return list;
}

const char *layout_name(const tg_problem *problem)
{
    static const char *const names[2][2] = {{"nn", "nt"}, {"tn", "tt"}};
    return names[problem->trans_a != 0][problem->trans_b != 0];
}
