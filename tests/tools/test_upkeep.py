"""`tilegen gen`, `cache` and `doctor`, and the help that comes with the command."""

import re
import struct
from pathlib import Path

from harness import ROOT, TILEGEN, CommandTest, main

SMALL = "-m 64 -n 64 -k 64 --arch sm_80".split()


class Gen(CommandTest):
    def test_the_extension_chooses_the_format(self):
        for name, start in {"k.ptx": b".target sm_80", "k.cu": b"__global__", "k.cubin": b"\x7fELF"}.items():
            self.tilegen("gen", *SMALL, "-o", name)
            self.assertIn(start, (self.folder / name).read_bytes())
        self.assertEqual(self.tilegen("gen", *SMALL).stdout, (self.folder / "k.ptx").read_text())

    def test_tile_files_as_editors_save_them(self):
        text = self.tilegen("gen", *SMALL, "--emit", "ir").stdout
        self.write("k.tile", text)
        clean = self.tilegen("gen", "k.tile", "--arch", "sm_80").stdout
        self.write("k.tile", "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n")
        self.assertEqual(self.tilegen("gen", "k.tile", "--arch", "sm_80").stdout, clean)


class Cache(CommandTest):
    def setUp(self):
        super().setUp()
        self.cache = self.folder / "cache"
        self.environment["TILEGEN_CACHE_DIR"] = str(self.cache)

    def compile(self, *flags):
        return self.tilegen("gen", *SMALL, "-o", "k.cubin", "--verbose", *flags).stderr

    def listed(self):
        return self.tilegen("cache", "ls").stdout.splitlines()

    def test_a_kernel_from_first_use_to_damage_and_removal(self):
        self.assertEqual(self.tilegen("cache", "path").stdout, f"{self.cache}\n")
        self.assertEqual(self.listed(), [])
        self.assertIn("compiled in", self.compile())
        self.assertIn("from the disk cache", self.compile())
        [line] = self.listed()
        self.compile("--dtype", "bf16")
        self.assertIn("all sound", self.tilegen("cache", "verify").stderr)

        _, _, size, arch, name, *_ = line.split()
        [file] = self.cache.rglob(name.rpartition("/")[2])
        self.assertEqual((int(size), arch), (file.stat().st_size, "sm_80"))
        file.write_bytes(file.read_bytes()[:-1])
        self.assertIn(file.name, self.tilegen("cache", "verify", status=1).stdout)
        self.tilegen("cache", "prune")
        self.assertEqual(len(self.listed()), 1)
        self.tilegen("cache", "prune", "--max-mib", 0)
        self.assertEqual(self.listed(), [])

    def test_another_build_does_not_trust_this_ones_outlines(self):
        program = bytearray(Path(TILEGEN).read_bytes())
        note = struct.pack("<III4s", 4, 20, 3, b"GNU")  # what precedes a build ID
        program[program.index(note) + len(note)] ^= 1
        self.write("other", program)
        (self.folder / "other").chmod(0o700)
        self.use_standin_gpu()
        self.environment["STANDIN_CUDA_DUMPS"] = self.environment["TILEGEN_DUMP_DIR"]
        run = "run -m 16 -n 16 -k 16 --device 0 --check".split()
        self.tilegen(*run)
        del self.environment["TILEGEN_DUMP_DIR"]  # which keeps outlines from being used
        for command, outlines in ((TILEGEN, 1), (TILEGEN, 1), ("./other", 2)):
            self.call(command, *run)
            self.assertEqual(sum(".outline" in line for line in self.listed()), outlines)

    def test_doctor_gives_cures(self):
        self.assertRegex(self.tilegen("doctor").stdout, r"NVRTC +ok")
        self.write("file", "")
        self.environment.update(
            TILEGEN_CACHE_DIR=f"{self.folder}/file/cache", TILEGEN_NVRTC=f"{self.folder}/absent"
        )
        report = self.tilegen("doctor").stdout
        self.assertRegex(report, r"cache +missing .*TILEGEN_CACHE_DIR")
        self.assertRegex(report, r"NVRTC +missing .*TILEGEN_NVRTC")


class Help(CommandTest):
    def test_the_man_page_has_every_command_and_flag(self):
        page = (ROOT / "tools/help/tilegen.1").read_text().replace("\\-", "-")
        commands = re.findall(r"^  ([a-z]+) ", self.tilegen("--help").stdout, re.MULTILINE)
        self.assertIn("export", commands)
        flags = set()
        for command in commands:
            self.assertIn(f".SS {command}\n", page)
            flags |= set(
                re.findall(
                    r"^  (?:-., |    )(--[\w-]+)", self.tilegen(command, "--help").stdout, re.MULTILINE
                )
            )
        self.assertEqual(set(re.findall(r"--[a-z][\w-]*", page)), flags | {"--version"})

    def completions(self, *words):
        script = """source "$1"; shift; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
                    _tilegen "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}" """
        completion = ROOT / "tools/help/completion.bash"
        return self.call("bash", "-c", script, "-", completion, TILEGEN, *words).stdout.split()

    def test_completion(self):
        self.assertEqual(self.completions("ex"), ["export"])
        self.assertEqual(self.completions("run", "--ch"), ["--check", "--chunk"])
        self.assertEqual(self.completions("gen", "--recipe", "w"), ["wmma", "wgmma"])
        self.assertEqual(self.completions("gen", "--dtype", "=", "e"), ["e4m3", "e5m2"])
        self.assertEqual(self.completions("run", "--device", ""), ["auto", "sim"])
        self.assertEqual(self.completions("cache", "p"), ["prune", "path"])
        self.assertEqual(self.completions("run", "-o", ""), [])


main()
