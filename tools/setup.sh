# Shared by the scripts in this folder: installs what is missing and configures build folders.
# shellcheck shell=bash

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

step() {
    printf '\n== %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

python_has() {
    /usr/bin/python3 -c "import $1" 2>/dev/null || python3 -c "import $1" 2>/dev/null
}

has_header() {
    cc -E -include "$1" -x c /dev/null >/dev/null 2>&1
}

# A test for its presence | Debian and Ubuntu | Fedora
declare -A requirements=(
    [cc]='has_header stdio.h|build-essential|gcc'
    [c++]='has c++|g++|gcc-c++'
    [meson]='has meson|meson|meson'
    [ninja]='has ninja|ninja-build|ninja-build'
    [pkg-config]='has pkg-config|pkg-config|pkgconf-pkg-config'
    [xxhash]='pkg-config --exists libxxhash|libxxhash-dev|xxhash-devel'
    [cmocka]='pkg-config --exists cmocka|libcmocka-dev|libcmocka-devel'
    [numpy]='python_has numpy|python3-numpy|python3-numpy'
    [pip]='python3 -m pip --version|python3-pip|python3-pip'
    [venv]='python3 -m ensurepip --version|python3-venv|python3'
    [python-headers]='has python3-config|python3-dev|python3-devel'
    [dlpack]='has_header dlpack/dlpack.h|libdlpack-dev|dlpack-devel'
    [cmake]='has cmake|cmake|cmake'
    [chromium]='has chromium|chromium|chromium'
    [locales]='test -d /usr/share/i18n/charmaps|locales|glibc-locale-source'
    [git]='has git|git|git'
    [llvm]='has llvm-config-19|llvm-19-dev|llvm19-devel'
    [clang]='has clang|clang libclang-rt-dev|clang compiler-rt'
    [clang-format]='has clang-format|clang-format|clang-tools-extra'
    [clang-tidy]='has clang-tidy|clang-tidy|clang-tools-extra'
    [shellcheck]='has shellcheck|shellcheck|ShellCheck'
)

# Installs those of the named requirements that are missing, or prints the line that would.
require() {
    local name check debian fedora line sudo='' missing=() for_apt=() for_dnf=()
    for name; do
        IFS='|' read -r check debian fedora <<<"${requirements[$name]}"
        $check >/dev/null 2>&1 && continue
        missing+=("$name") for_apt+=("$debian") for_dnf+=("$fedora")
    done
    ((${#missing[@]})) || return 0

    ((EUID == 0)) || sudo='sudo '
    if has apt-get; then
        line="${sudo}apt-get update && ${sudo}apt-get install -y --no-install-recommends ${for_apt[*]}"
    elif has dnf; then
        line="${sudo}dnf install -y ${for_dnf[*]}"
    else
        die "install these with your package manager, then run this again: ${missing[*]}"
    fi
    if ((EUID != 0)) && ! sudo -n true 2>/dev/null; then
        die "some packages are missing. Install them, then run this again:"$'\n\n'"    $line"
    fi
    step "$line"
    DEBIAN_FRONTEND=noninteractive bash -c "$line" >&2
}

has_system_nvrtc() {
    local folder folders
    [[ ${TILEGEN_NVRTC:-} || $(PATH=$PATH:/sbin ldconfig -p) == *libnvrtc.so.1[2-9]* ]] && return
    IFS=: read -ra folders <<<"${LD_LIBRARY_PATH:-}:${CUDA_HOME:-/usr/local/cuda}/lib64"
    for folder in "${folders[@]}"; do
        compgen -G "$folder/libnvrtc.so.1[2-9]" >/dev/null && return
    done
    return 1
}

# With no CUDA toolkit, puts NVIDIA's wheel where the programs in this build folder look for it.
provide_nvrtc() {
    has_system_nvrtc && return
    if [[ ! -d build/nvrtc ]]; then
        require pip
        step "no CUDA toolkit: installing NVIDIA's nvidia-cuda-nvrtc wheel into build/nvrtc"
        python3 -m pip install --quiet --no-deps --target build/nvrtc 'nvidia-cuda-nvrtc==13.0.*' >&2
    fi
    [[ -e $1/nvrtc ]] || ln -s "$PWD/build/nvrtc" "$1/nvrtc"
}

# configure FOLDER [MESON OPTION...]
configure() {
    local folder=$1 log
    shift
    require cc meson ninja pkg-config xxhash
    [[ -f $folder/build.ninja ]] && set -- --reconfigure "$@"
    log=$(meson setup "$folder" "$@" 2>&1) || die "$log"
    provide_nvrtc "$folder"
}

# Runs `meson test` and closes with one line of totals.
run_tests() {
    local folder=$1 status=0
    shift
    ninja -C "$folder"
    rm -f "$folder"/meson-logs/testlog*.json # its name varies with Meson's version and options
    meson test -C "$folder" --no-rebuild --print-errorlogs "$@" || status=$?
    local results passed skipped
    results=$(cat "$folder"/meson-logs/testlog*.json)
    passed=$(grep -c '"result": "OK"' <<<"$results" || true)
    skipped=$(grep -c '"result": "SKIP"' <<<"$results" || true)
    echo "$passed passed, $(($(grep -c . <<<"$results") - passed - skipped)) failed, $skipped skipped"
    return "$status"
}

# Makes build/venv, with one group of pyproject.toml's tools in it, and puts it first on PATH.
use_python_tools() {
    require venv
    [[ -x build/venv/bin/pip ]] || python3 -m venv build/venv
    PATH=$PWD/build/venv/bin:$PATH
    pip install --quiet 'pip>=25.1'
    pip install --quiet --group "$1"
}

# Installs the Python package into build/venv and tests it. Arguments go to pytest.
test_python_package() {
    require python-headers dlpack
    use_python_tools test
    pip install --quiet --no-deps --force-reinstall --config-settings=build-dir=build/python .
    export TILEGEN_CACHE_DIR=$PWD/build/test-cache
    pytest -q tests/src/python "$@"
}

# run_stages LOG-FOLDER NAME...: calls each function stage_NAME, and fails at the end if any of them did.
run_stages() {
    local logs=$1 stage start failed=()
    shift
    for stage; do
        [[ $(type -t "stage_$stage") == function ]] ||
            die "there is no stage called $stage; the stages are $(compgen -A function stage_ | cut -c7- | xargs)"
    done
    mkdir -p "$logs"
    for stage; do
        step "Stage: $stage"
        start=$SECONDS
        # Not `stage || ...`, which would switch `set -e` off inside the stage.
        { "stage_$stage" 2>&1 | tee "$logs/$stage.log"; } &
        wait $! || failed+=("$stage")
        step "Stage $stage took $((SECONDS - start)) s"
    done
    ((${#failed[@]} == 0)) || die "failed stages: ${failed[*]}"
}
