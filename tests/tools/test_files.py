"""Files as people save them give the clean file's result, and outputs replace files whole."""

import os
import resource
import signal
import stat
import subprocess
import time

import numpy as np
from harness import TILEGEN, CommandTest, integers, main

CLEAN = "group,m,n,k,batch,dtype,layout\nup,16,64,32,1,f16,nt\ndown,8,32,64,2,i8,nt\n"
LISTS = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no last newline": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,,\n"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "quotes": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "title and comment": "Layers, by size\n\n" + CLEAN.replace("down", "# left out,1,1,1\ndown"),
    "the longest title": "Layers\n" * 100 + CLEAN,
    "case": CLEAN.upper().replace("UP,16", "up,16").replace("DOWN", "down"),
    "order": "Layout,K,Data type,N,Batch size,M,Group\nnt,32,f16,64,,16,up\nnt,64,i8,32,2,8,down\n",
    "type names": CLEAN.replace("f16", "half").replace("i8", "Int8"),
    "floats": CLEAN.replace(",64,", ",64.0,"),
    "exponents": CLEAN.replace(",64,", ",6.4E+01,").replace(",32,", ",3.200000000000000000e+01,"),
    "index column": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.splitlines())),
    "two lists joined": CLEAN.replace("down", CLEAN.splitlines()[0] + "\ndown"),
}


class Arrays(CommandTest):
    def setUp(self):
        super().setUp()
        self.a, self.b = abs(integers(2, 5, 8, dtype="f4")) % 2, integers(8, 3, dtype="f4")
        self.save(a=self.a, b=self.b)

    def assert_clean_result(self):
        self.assert_same(self.multiply("--dtype", "f32"), self.a @ self.b)

    def test_versions(self):
        for version in (1, 2, 3):
            with self.subTest(version), open(self.folder / "a.npy", "wb", buffering=0) as file:
                np.lib.format.write_array(file, self.a, (version, 0))
                self.assert_clean_result()

    def test_types_and_orders(self):
        for code in "? i1 u1 <i2 >u2 >i4 <u4 >i8 <u8 <f2 >f2 >f4 <f8 >f8 g".split():
            for order in "CF":
                with self.subTest(code=code, order=order):
                    self.save(a=self.a.astype(code, order=order))
                    self.assert_clean_result()

    def test_raw_bf16_as_ml_dtypes_saves_it(self):
        self.save(a=(self.a.view("u4") >> 16).astype("u2").view("V2"))
        self.assert_same(self.multiply("--dtype", "bf16"), self.a @ self.b)

    def test_type_names(self):
        for name in ("fp16", "float16", "half", "F16"):
            self.assert_same(self.multiply("--dtype", name), self.a @ self.b, "f2")

    def test_a_check_of_nothing_but_zeros_draws_a_warning(self):
        self.save(a=self.a * 1e-9)
        done = self.tilegen(*"run a.npy b.npy --check --dtype f16 --device sim".split())
        self.assertIn("every checked element is zero", done.stderr)

    def test_overflow_draws_a_warning(self):
        self.save(a=self.a * 1e5)
        done = self.tilegen(*"run a.npy b.npy -o d.npy --dtype f16 --device sim".split())
        self.assertIn("beyond 65504", done.stderr)


class ShapeLists(CommandTest):
    def exported(self, text):
        self.write("list.csv", text)
        self.tilegen(*"export --shapes list.csv --arch sm_80 --recipe simt --prefix p -o out".split())
        return (self.folder / "out/p.json").read_text()

    def test_each_gives_the_clean_result(self):
        clean = self.exported(CLEAN)
        self.assertIn("p_n32_k64_batch2_i8_nt", clean)
        for name, text in LISTS.items():
            with self.subTest(name):
                self.assertEqual(self.exported(text), clean)

    def test_ambiguous_ones_name_the_cause(self):
        for text, *words in [
            ("m;n;k\n4.096;8;8\n", "list.csv:2", "'4.096'", "no separators"),
            ("m,n,k\n4,096,8,8\n", "list.csv:2", "4 cells"),
            ("m,n,k\n1.05E+06,8,8\n", "'1.05E+06'", "plain digits"),
            ("m,n,k\n8,,8\n", "n is empty"),
            ("m,n,k,M\n8,8,8,8\n", "two columns give m"),
            ("m,n,k,dtype\n8,8,8,fp8\n", "'fp8'", "e4m3"),
            ('m,n,k\n"8,8,8\n', "never closed"),
            ("8,8,8\n", "no header"),
            ("m,n,k\n", "no rows"),
            ("m,n,k\n8,2147418113,8\n", "n is 2147418113, over the limit of 2147418112"),
            ("m,n,k\n8,3.0000000000e+09,8\n", "over the limit of 2147418112"),
            (CLEAN.encode("utf-16"), "UTF-8"),
            ("group,m,n,k\ngroß,8,8,8\n".encode("latin-1"), "UTF-8"),
        ]:
            with self.subTest(text):
                self.write("list.csv", text)
                self.assert_refused("export --shapes list.csv --arch sm_80 --prefix p -o out", *words)


class Outputs(CommandTest):
    def setUp(self):
        super().setUp()
        self.save(a=integers(40, 8), b=integers(8, 40))

    def test_never_replaces_an_input(self):
        (self.folder / "soft.npy").symlink_to("a.npy")
        os.link(self.folder / "b.npy", self.folder / "hard.npy")
        for name in ("a.npy", "./b.npy", "soft.npy", "hard.npy"):
            self.assert_refused(f"run a.npy b.npy -o {name}", "would replace the input")

    def test_keeps_links_and_permissions(self):
        self.write("target.npy", "old")
        (self.folder / "target.npy").chmod(0o640)
        (self.folder / "d.npy").symlink_to("target.npy")
        self.assertEqual(self.multiply().shape, (40, 40))
        self.assertTrue((self.folder / "d.npy").is_symlink())
        self.assertEqual(stat.S_IMODE((self.folder / "target.npy").stat().st_mode), 0o640)

    def test_writes_through_links_to_a_file_that_is_not_there_yet(self):
        (self.folder / "out").mkdir()
        (self.folder / "d.npy").symlink_to("out/next.npy")
        (self.folder / "out/next.npy").symlink_to("target.npy")
        self.assert_same(self.multiply(), self.load("out/target"))
        self.assertTrue((self.folder / "d.npy").is_symlink())

    def test_a_link_to_where_no_file_can_be_is_refused(self):
        for link, target, cause in (("slash", "new/", "not a folder"), ("astray", "new/d", "does not exist")):
            (self.folder / link).symlink_to(target)
            self.assert_refused(f"run a.npy b.npy -o {link}", link, cause)

    def test_an_interrupt_leaves_no_temporary_file(self):
        export = "export -m 8 -n 8 -k 8 --arch sm_80 --recipe simt --prefix p -o .".split()
        os.mkfifo(self.folder / "p.json")  # the command waits here, with its other files half made
        with subprocess.Popen([TILEGEN, *export], cwd=self.folder, stderr=subprocess.DEVNULL) as command:
            while command.poll() is None and not list(self.folder.glob(".tilegen-*")):
                time.sleep(0.01)
            command.terminate()
            reader = os.open(self.folder / "p.json", os.O_RDONLY | os.O_NONBLOCK)
            self.addCleanup(os.close, reader)
        self.assertEqual(command.returncode, -signal.SIGTERM)
        self.assertEqual(list(self.folder.glob(".tilegen-*")), [])

    def test_a_failed_write_keeps_the_old_file(self):
        self.write("d.npy", "old")
        before = self.contents()

        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        done = self.tilegen(
            *"run a.npy b.npy -o d.npy --device sim".split(), status=1, preexec_fn=limit_files
        )
        self.assertIn("could not write d.npy", done.stderr)
        self.assertEqual(self.contents(), before)


main()
