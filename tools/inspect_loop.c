/* A kernel's main loop and its instruction mix. Compilers move rare paths to the end and turn loops around,
 * so loops are found in the flow of control and not by where their branches stand. */
#include <stdlib.h>

#include "tools/inspect.h"

enum { GROUP_TENSOR, GROUP_FMA };

/* Opcodes of PTX, then of SASS, each up to a dot. The first group that matches counts. */
static const struct {
    const char *name, *opcodes;
} groups[] = {
    [GROUP_TENSOR] =
        {"tensor core",
         "mma wmma.mma wgmma.mma_async tcgen05.mma HMMA IMMA DMMA QMMA BMMA OMMA HGMMA IGMMA QGMMA BGMMA"},
    [GROUP_FMA] = {"fma", "fma FFMA FFMA2 DFMA HFMA2"},
    {"synchronisation", "bar barrier mbarrier fence membar wgmma elect cp.async.commit_group "
                        "cp.async.wait_group cp.async.wait_all "
                        "cp.async.bulk.commit_group cp.async.bulk.wait_group BAR SYNCS WARPGROUP WARPSYNC "
                        "DEPBAR LDGDEPBAR FENCE MEMBAR ELECT UTMACMDFLUSH"},
    {"shared memory", "ld.shared st.shared ldmatrix stmatrix wmma LDS STS LDSM STSM ATOMS"},
    {"global memory",
     "ld st cp atom red prefetch LD ST LDG STG LDGSTS ATOMG RED REDG UTMALDG UTMASTG UTMAPF UBLKCP"},
    {"local memory", "LDL STL"},
    {"control", "bra ret exit call BRA EXIT RET CALL BSSY BSYNC YIELD NOP"},
    {"moves", "mov MOV UMOV R2UR CS2R S2R S2UR LDC LDCU ULDC"},
    {"arithmetic", NULL},
};

static bool is_among(const char *opcode, const char *list)
{
    for (const char *at = list; *at; at += *at == ' ') {
        size_t length = strcspn(at, " ");
        if (strncmp(opcode, at, length) == 0 && strchr(".:", opcode[length]))
            return true;
        at += length;
    }
    return false;
}

static int group_of(const char *opcode)
{
    int group = 0;
    while (groups[group].opcodes && !is_among(opcode, groups[group].opcodes))
        group++;
    return group;
}

/* ---- The flow of control ---- */

typedef struct Place {
    int successors[2]; /* -1 for none */
    int first_jump;    /* the branches that come here, linked by next_jump; -1 ends them */
    int next_jump;
    int entered, left; /* the clock of a depth-first walk; 0 if nothing reaches it */
    int group;
    int loop; /* 1 + the head of the last loop that was found to hold it */
} Place;

typedef struct Flow {
    const Listing *listing;
    Place *places;
    int *stack, height;
} Flow;

/* PTX may repeat a label in braces of its own, so the nearest counts. */
static int find_label(const Listing *listing, int branch)
{
    for (int distance = 1; distance < listing->count; distance++)
        for (int at = branch - distance; at <= branch + distance; at += 2 * distance)
            if (at >= 0 && at < listing->count && !listing->statements[at].opcode &&
                strcmp(listing->statements[at].label, listing->statements[branch].label) == 0)
                return at;
    return -1;
}

static void connect_places(Flow *flow)
{
    const Listing *listing = flow->listing;
    for (int at = 0; at < listing->count; at++)
        flow->places[at].first_jump = -1;
    for (int at = 0; at < listing->count; at++) {
        const Statement *statement = &listing->statements[at];
        Place *place = &flow->places[at];
        bool stops = statement->opcode && !statement->guarded &&
                     is_among(statement->opcode, "bra ret exit BRA EXIT RET");
        int target = statement->opcode && statement->label ? find_label(listing, at) : -1;
        place->group = statement->opcode ? group_of(statement->opcode) : -1;
        place->successors[0] = stops || at + 1 == listing->count ? -1 : at + 1;
        place->successors[1] = target;
        if (target >= 0) {
            place->next_jump = flow->places[target].first_jump;
            flow->places[target].first_jump = at;
        }
    }
}

/* Fills `order` with the places as the walk leaves them, which puts a loop's head after those inside it. */
static int walk_depth_first(Flow *flow, int *order)
{
    int clock = 0, count = 0;
    flow->places[0].entered = ++clock;
    flow->stack[flow->height++] = 0;
    while (flow->height > 0) {
        Place *place = &flow->places[flow->stack[flow->height - 1]];
        int next = -1;
        for (int i = 0; i < 2; i++)
            if (place->successors[i] >= 0 && !flow->places[place->successors[i]].entered)
                next = place->successors[i];
        if (next >= 0) {
            flow->places[next].entered = ++clock;
            flow->stack[flow->height++] = next;
        } else {
            place->left = ++clock;
            order[count++] = flow->stack[--flow->height];
        }
    }
    return count;
}

static void take_into_loop(Flow *flow, int head, int at)
{
    Place *place = &flow->places[at];
    if (place->loop != head + 1 && place->entered >= flow->places[head].entered &&
        place->left <= flow->places[head].left) {
        place->loop = head + 1;
        flow->stack[flow->height++] = at;
    }
}

static void take_predecessors(Flow *flow, int head, int at)
{
    if (at > 0 && flow->places[at - 1].successors[0] == at)
        take_into_loop(flow, head, at - 1);
    for (int jump = flow->places[at].first_jump; jump >= 0; jump = flow->places[jump].next_jump)
        take_into_loop(flow, head, jump);
}

/* Leaves on the stack all that the walk reached from `head` and that leads back to it. */
static void gather_loop(Flow *flow, int head)
{
    flow->height = 0;
    take_predecessors(flow, head, head);
    for (int i = 0; i < flow->height; i++)
        take_predecessors(flow, head, flow->stack[i]);
}

/* The head of the innermost loop with the most of a group's instructions (with -1, of any), or -1. */
static int busiest_loop(Arena *arena, Flow *flow, const int *order, int reached, int group)
{
    bool *counted = ARENA_NEW(arena, bool, flow->listing->count);
    int best = -1, most = 0;
    for (int i = 0; i < reached; i++) {
        gather_loop(flow, order[i]);
        int count = 0;
        bool innermost = true;
        for (const int *at = flow->stack; at < flow->stack + flow->height; at++) {
            int own = flow->places[*at].group;
            if (own < 0 || (group >= 0 && own != group))
                continue;
            /* With no group to go by, a loop that only waits for a barrier must not hide the one around it.
             */
            innermost &= !counted[*at] || group < 0;
            count += !counted[*at];
            counted[*at] = true;
        }
        if (innermost && count > most) {
            best = order[i];
            most = count;
        }
    }
    for (int at = 0; at < flow->listing->count; at++)
        flow->places[at].loop = 0;
    return best;
}

/* ---- The mix ---- */

/* SASS by its first word. PTX keeps its modifiers, without which a load says little. */
static void count_instruction(Arena *arena, Loop *loop, const Listing *listing, const char *opcode)
{
    const char *group = groups[group_of(opcode)].name;
    size_t length = listing->is_sass ? strcspn(opcode, ".") : strlen(opcode);
    Tally *tally = loop->tallies;
    while (tally->opcode && (strlen(tally->opcode) != length || strncmp(tally->opcode, opcode, length) != 0))
        tally++;
    if (!tally->opcode) {
        *tally = (Tally){arena_string(arena, opcode, length), group, 0};
        loop->tally_count++;
    }
    tally->count++;
    loop->instructions++;
}

static int compare_tallies(const void *left, const void *right)
{
    const Tally *a = left, *b = right;
    if (a->group != b->group)
        return group_of(a->opcode) - group_of(b->opcode);
    return a->count != b->count ? b->count - a->count : strcmp(a->opcode, b->opcode);
}

Loop main_loop(Arena *arena, const Listing *listing)
{
    Loop loop = {.members = ARENA_NEW(arena, bool, listing->count + 1)};
    if (listing->count == 0)
        return loop;
    Flow flow = {listing, ARENA_NEW(arena, Place, listing->count), ARENA_NEW(arena, int, listing->count), 0};
    connect_places(&flow);
    int *order = ARENA_NEW(arena, int, listing->count), reached = walk_depth_first(&flow, order), head = -1;
    static const int preferences[] = {GROUP_TENSOR, GROUP_FMA, -1};
    for (int i = 0; i < COUNT_OF(preferences) && head < 0; i++)
        head = busiest_loop(arena, &flow, order, reached, preferences[i]);
    if (head < 0)
        return loop;
    gather_loop(&flow, head);
    loop.tallies = ARENA_NEW(arena, Tally, flow.height + 1);
    for (int at = 0; at < listing->count; at++) {
        const Statement *statement = &listing->statements[at];
        if (!(loop.members[at] = flow.places[at].loop == head + 1))
            continue;
        loop.first_line = loop.first_line ? loop.first_line : statement->line;
        loop.last_line = statement->line;
        if (statement->opcode)
            count_instruction(arena, &loop, listing, statement->opcode);
    }
    qsort(loop.tallies, (size_t)loop.tally_count, sizeof(Tally), compare_tallies);
    return loop;
}
