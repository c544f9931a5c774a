#include "runtime/build_id.h"

#include <link.h>
#include <string.h>

/* The linker puts this at the start of the object. */
extern const ElfW(Ehdr) own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

static bool find_among_notes(const char *notes, const ElfW(Phdr) * segment, Hash *id)
{
    int64_t alignment = segment->p_align == 8 ? 8 : 4;
    for (const char *at = notes; at < notes + segment->p_filesz;) {
        const ElfW(Nhdr) *note = (const void *)at;
        const char *body = at + round_up((int64_t)sizeof *note + note->n_namesz, alignment);
        if (note->n_type == NT_GNU_BUILD_ID &&
            strncmp(at + sizeof *note, ELF_NOTE_GNU, note->n_namesz) == 0) {
            *id = hash_bytes(body, note->n_descsz);
            return true;
        }
        at = body + round_up(note->n_descsz, alignment);
    }
    return false;
}

bool build_id(Hash *id)
{
    uintptr_t start = (uintptr_t)&own_header, bias = start;
    const ElfW(Phdr) *segments = (const void *)(start + own_header.e_phoff);
    for (int i = 0; i < own_header.e_phnum; i++)
        if (segments[i].p_type == PT_LOAD && segments[i].p_offset == 0)
            bias = start - segments[i].p_vaddr;
    for (int i = 0; i < own_header.e_phnum; i++)
        if (segments[i].p_type == PT_NOTE &&
            find_among_notes((const char *)(bias + segments[i].p_vaddr), &segments[i], id))
            return true;
    return false;
}
