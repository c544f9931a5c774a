"""What the built libraries promise: their symbols, their needs, their size and their ABI.

Usage: test_library.py SHARED_LIBRARY STATIC_LIBRARY COMPILER...

abi-0/tilegen.h is the header of the first release without its comments. It never changes: programs that were
built against it must keep working.
"""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SHARED, STATIC, COMPILER = Path(sys.argv[1]).resolve(), sys.argv[2], sys.argv[3:]
HERE = Path(__file__).resolve().parent
CURRENT, FROZEN = HERE.parents[2] / "src", HERE / "abi-0"


def output(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def symbols(*arguments):
    return sorted(
        re.findall(r"^[0-9a-f]+ \w (\S+)", output("nm", "--defined-only", *arguments), re.MULTILINE)
    )


class Library(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.program = Path(folder.name, "program")

    def test_exports_are_the_listed_ones(self):
        listed = (HERE / "exports.txt").read_text().split()
        self.assertEqual(symbols("--dynamic", SHARED), listed)
        self.assertEqual(symbols("--extern-only", STATIC), listed)
        declared = re.findall(r"^TG_API [^(]*?(\w+)\(", (CURRENT / "tilegen.h").read_text(), re.MULTILINE)
        self.assertEqual(sorted(declared), listed)

    def test_it_needs_only_libc(self):
        section = output("readelf", "--dynamic", SHARED)
        self.assertIn("[libtilegen.so.0]", section)
        for needed in re.findall(r"NEEDED.*\[(.*)\]", section):
            self.assertRegex(needed, r"^(libc|libm|libdl|libpthread|ld-linux.*)\.so")

    def test_it_is_small(self):
        output("strip", SHARED, "-o", self.program)
        self.assertLessEqual(self.program.stat().st_size, 1_500_000)

    def test_a_program_built_against_the_first_header_runs(self):
        flags = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-Wl,-rpath,{SHARED.parent}"]
        output(*COMPILER, *flags, f"-I{FROZEN}", HERE / "consumer/product.c", SHARED, "-o", self.program)
        self.assertIn("multiplied correctly", output(self.program))

    def test_the_header_has_no_padding_and_suits_strict_builds(self):
        """A field added in padding would read as garbage from an older program."""
        flags = ["-std=c99", "-Wpadded", "-Wpedantic", "-Wconversion", "-Wcast-qual", "-Wshadow", "-Werror"]
        output(*COMPILER, *flags, f"-I{CURRENT}", "-fsyntax-only", "-xc", "-", input="#include <tilegen.h>")

    def test_fields_constants_and_prototypes_keep_their_first_form(self):
        header = (FROZEN / "tilegen.h").read_text()
        facts = re.findall(r"\b(TG_\w+) = ", header) + ["TG_DENSE", "TG_MAX_RANK"]
        for struct, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", header, re.DOTALL):
            body = re.sub(r"\(\*(\w+)\)\([^)]*\)|\[\w+\]", r"\1", body)
            for field in set(re.findall(r"(\w+)[,;]", body)) - {"reserved"}:
                facts += [f"offsetof({struct}, {field})", f"sizeof((({struct} *)0)->{field})"]
        prototypes = "".join(re.findall(r"^TG_API [^;]*;", header, re.MULTILINE))
        prints = "".join(f'printf("{fact} %ld\\n", (long){fact});' for fact in facts)
        source = f"#include <stdio.h>\n#include <tilegen.h>\n{prototypes}\nint main(void) {{ {prints} }}"

        def measured(folder):
            output(*COMPILER, f"-I{folder}", "-xc", "-", "-o", self.program, input=source)
            return output(self.program).splitlines()

        self.assertIn("offsetof(tg_problem, m) 8", measured(FROZEN))
        self.assertEqual(measured(CURRENT), measured(FROZEN))


unittest.main(argv=sys.argv[:1])
