# Bash completion for tilegen. Commands, flags and their choices are read from --help.
# shellcheck shell=bash

# What --help shows after the flag: FILE, ptx|cuda|llvm and so on. Nothing if it takes no value.
_tilegen_value_of() {
    sed -nE "s/^ {2,6}(-[a-zA-Z], )?$2[= ]([^ ]+).*/\2/p; s/^  $2, --[a-z-]+=([^ ]+).*/\1/p" <<<"$1"
}

_tilegen() {
    local word=$2 before=$3 help words=
    COMPREPLY=()
    # Bash cuts --flag=value into three words.
    if [[ $before == = ]]; then
        before=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    [[ $word == = ]] && word=

    if ((COMP_CWORD == 1)); then
        words="$("$1" --help | sed -nE 's/^  ([a-z]+) .*/\1/p') --help --version"
    else
        help=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null)
        local value=
        [[ $before =~ ^--?[a-zA-Z][a-z0-9-]*$ ]] && value=$(_tilegen_value_of "$help" "$before")
        case $value in
        TYPE) words='f16 bf16 tf32 f32 f64 e4m3 e5m2 i8 i32' ;;
        sm_XX) words='sm_75 sm_80 sm_86 sm_89 sm_90 sm_90a sm_100 sm_120' ;;
        *\|* | cublaslt) words=${value%|N} words=${words//|/ } ;;
        '')
            if [[ $word == -* ]]; then
                words=$(sed -nE 's/^  (-., |    )(--[a-z0-9-]+).*/\2/p' <<<"$help")
            elif [[ ${COMP_WORDS[1]} == cache ]]; then
                words='ls verify prune path'
            fi
            ;;
        esac
    fi
    [[ -z $words ]] || mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -o default -F _tilegen tilegen
