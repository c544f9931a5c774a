/* Lists of products as CSV, the way that spreadsheets and scripts save them. */
#ifndef TOOLS_SHAPES_H
#define TOOLS_SHAPES_H

#include "base/arena.h"
#include "base/types.h"

#define INPUT_TYPE_NAMES "f16 bf16 tf32 f32 f64 e4m3 e5m2 i8"

enum { NOT_GIVEN = -1 };

typedef struct Shape {
    const char *group; /* UTF-8 with no control characters; may be empty */
    int line;
    tg_problem problem;
} Shape;

typedef struct ShapeList {
    Shape *items;
    int count, capacity;
    const char *ignored; /* the names of columns that mean nothing here; may be empty */
} ShapeList;

/* Each row is `base` with the row's columns filled in. A size of `base` that is not NOT_GIVEN, its type and
 * its transposes came from flags, and no column may give them again. */
ShapeList shapes_parse(Arena *arena, const char *file_name, const char *text, const tg_problem *base);

/* "nt" and so on. */
const char *layout_name(const tg_problem *problem);

#endif
