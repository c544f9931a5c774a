"""Holds our declarations of LLVM's C interface against its headers.

Usage: test_llvm_declarations.py SOURCE_ROOT COMPILER...
"""

import re
import shutil
import subprocess
import sys

ROOT, COMPILER = sys.argv[1], sys.argv[2:]
HEADERS = ["Analysis", "Core", "IRReader", "Target", "TargetMachine"]
CONSTANTS = {
    "LLVM_RETURN_STATUS": "LLVMReturnStatusAction",
    "LLVM_SEVERITY_ERROR": "LLVMDSError",
    "LLVM_LEVEL_DEFAULT": "LLVMCodeGenLevelDefault",
    "LLVM_RELOCATION_DEFAULT": "LLVMRelocDefault",
    "LLVM_CODE_MODEL_DEFAULT": "LLVMCodeModelDefault",
    "LLVM_ASSEMBLY_FILE": "LLVMAssemblyFile",
}


def compile_c(folder, source, *options):
    includes = "".join(f"#include <llvm-c/{name}.h>\n" for name in HEADERS) + '#include "runtime/llvm.h"\n'
    command = [*COMPILER, f"-I{ROOT}", f"-I{ROOT}/src", f"-I{folder}", *options, "-xc", "-"]
    return subprocess.run(
        command, input=includes + source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def in_our_terms(declaration, headers):
    """Every handle is one type to us, and every enum an int."""
    for enum in re.findall(r"typedef enum\s*{[^}]*}\s*(\w+);", headers):
        declaration = re.sub(rf"\b{enum}\b", "int", declaration)
    return re.sub(r"\bLLVM\w+Ref\b", "LlvmRef", declaration).replace("LLVMDiagnosticHandler", "LlvmHandler")


def conditions(folder):
    listing = "#define X(field, name, result, parameters) @ name result (*) parameters\nLLVM_FUNCTIONS(X)\n"
    headers, *functions = compile_c(folder, listing, "-E", "-P").split("@")
    assert len(functions) > 20
    for function in functions:
        name, ours = function.split(maxsplit=1)
        found = re.search(rf"((?:const )?\w+[\s*]+){name}\s*(\([^)]*\))", headers)
        assert found, f"the headers have no {name}"
        theirs = in_our_terms(f"{found[1]} (*) {found[2]}", headers)
        yield f"__builtin_types_compatible_p({ours}, {theirs})", name
    handler = re.search(r"\(\*LLVMDiagnosticHandler\)(\([^)]*\))", headers)[1]
    yield f"__builtin_types_compatible_p(LlvmHandler, void (*){in_our_terms(handler, headers)})", "handler"
    for ours in re.findall(r"\b(LLVM_\w+) = \d", headers):
        if not ours.endswith("_MAJOR"):
            yield f"(int){ours} == (int){CONSTANTS[ours]}", ours


tools = list(filter(shutil.which, [f"llvm-config-{major}" for major in range(19, 31)]))
if not tools:
    print("skipped: no headers of LLVM 19 or later")
    sys.exit(77)
for tool in tools:
    folder = subprocess.run([tool, "--includedir"], capture_output=True, text=True, check=True).stdout.strip()
    asserts = "".join(f'_Static_assert({test}, "{name}");\n' for test, name in conditions(folder))
    compile_c(folder, asserts, "-fsyntax-only")
