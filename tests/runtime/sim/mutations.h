/* Spoils a working kernel's PTX one statement at a time. */
#ifndef TESTS_SIM_MUTATIONS_H
#define TESTS_SIM_MUTATIONS_H

#include <stdbool.h>

/* A copy with the `index`th `old`, from 0, replaced; NULL if there are not so many. The caller frees it. */
char *mutate(const char *ptx, const char *old, int index, const char *replacement);

/* The same, without the whole line that holds it. Line numbers stay as they were. */
char *remove_line(const char *ptx, const char *old, int index);

#endif
