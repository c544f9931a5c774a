/* The PROBLEM and CONFIG flags, as argp children that fill one Options. */
#ifndef TOOLS_OPTIONS_H
#define TOOLS_OPTIONS_H

#include "tools/cli.h"
#include "tools/shapes.h"

/* Keys of flags with no letter. A command's own start here. */
enum { FIRST_COMMAND_KEY = 0x400 };

/* From flags of the form NAME=VALUE. */
typedef struct Bindings {
    tg_define *items;
    int count, capacity;
} Bindings;

typedef struct Options {
    Arena *arena;
    tg_problem problem; /* its sizes are NOT_GIVEN, and its types default, unless a flag set them */
    bool beta_given, narrows;
    tg_config config;
    Bindings args, defines;
    const char *file;         /* the .tile file; the command's parser sets this and the next */
    const char *shapes;       /* the shape list */
    const char *product_flag; /* one that was given and means nothing to a .tile file */
} Options;

extern const struct argp problem_argp, config_argp;

/* Both of them. On ARGP_KEY_INIT, the parent's parser calls options_connect. */
extern const struct argp_child options_children[];
void options_connect(struct argp_state *state, Options *options);

Options options_new(Cli *cli);

/* Refuses flags that do not apply to a .tile file if there is one, or to a product if there is none. */
void options_check(Cli *cli, const Options *options);

/* For parsers: each takes a positional argument or a flag's value, or exits with a message. */
void option_file(struct argp_state *state, Options *options, const char *path);
int64_t option_integer(struct argp_state *state, const char *flag, const char *text, int64_t least,
                       int64_t most);
double option_real(struct argp_state *state, const char *flag, const char *text);
int option_choice(struct argp_state *state, const char *flag, const char *text, const char *const *names,
                  int count);
void option_binding(struct argp_state *state, Arena *arena, const char *flag, const char *text,
                    Bindings *bindings);

#endif
