/* Users' expressions, parsed into IR. Functions with an arena or a builder run inside arena_run. */
#ifndef EPILOGUE_H
#define EPILOGUE_H

#include "ir/builder.h"

typedef struct Epilogue Epilogue;

/* `names` are all that it may use besides functions: acc, or acc0 and acc1, then the arguments. Errors give
 * the column and a caret. */
const Epilogue *epilogue_parse(Arena *arena, const char *text, const char *const *names, int name_count);

bool epilogue_uses(const Epilogue *epilogue, int name);

/* `values` are scalars or register tiles of `type` (f32 or f64), one for each name in use. The result has
 * that type too, and is a scalar if all that it uses are. */
Value epilogue_build(Builder *b, const Epilogue *epilogue, const Value *values, tg_type type);

/* In f64, with one of `values` for each name. */
double epilogue_evaluate(const Epilogue *epilogue, const double *values);

#endif
