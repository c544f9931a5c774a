"""tilegen inspect: the report's facts against kernels whose answers are known, and the page in a browser."""

import html
import json
import re
import shutil
import subprocess
import unittest

from harness import ROOT, TILEGEN, CommandTest, main

DOCTOR = subprocess.run([TILEGEN, "doctor"], capture_output=True, text=True).stdout
BACKENDS = ["ptx", "cuda"] + ["llvm"] * bool(re.search("^LLVM +ok", DOCTOR, re.MULTILINE))
HAS_NVDISASM = bool(shutil.which("nvdisasm"))
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
WGMMA = "--arch sm_90a --dtype bf16 --trans-b --tile 128x256x64 --stages 4".split()

# Line 12 reads a column of 32 words. With no padding they all lie in one bank.
COLUMN = """tilegen 1
kernel column
param PADDING = 0
tensor X: f32[32, 32]
tensor Y: f32[32]
launch warps 1
grid 1
shared rows: f32[32, 32], padded PADDING
let one = row_layout(1, 32, 1)
store(rows, load(X[:, :], row_layout(32, 32, 1))) # </script><img src=x onerror="document.title=1"> <!-- &lt;
sync()
let column = load(transpose(rows)[0, :], one)
store(Y[0 +: 32], column)
"""

# The loop's test stands ahead of its head and a rare path after the return, as compilers lay loops out.
TWO_KERNELS = """.version 8.0
.target sm_80
.address_size 64
.visible .entry first() { ret; }
/* .entry commented() { bra out; } */
.visible .entry second(.param .u64 out, .param .u32 count)
.maxntid 64, 2, 1
{
    .shared .align 4 .b8 room[40000];
    .reg .pred %p; .reg .b32 %n; .reg .f32 %x; .reg .b64 %a;
    ld.param.u32 %n, [count];
    ld.shared.f32 %x, [room];
    bra.uni head;
test:
    sub.s32 %n, %n, 1;
    setp.le.s32 %p, %n, 0;
    @%p bra done;
head:
    fma.rn.f32 %x, %x, // add.f32 %x, %x, %x;
        %x, %x; fma.rn.f32 %x, %x, %x, %x;
    setp.eq.s32 %p, %n, 7;
    @%p bra rare;
    bra.uni test;
done:
    ld.param.u64 %a, [out];
    st.global.f32 [%a], %x;
    ret;
rare:
    st.shared.f32 [room], %x;
    bra.uni test;
}
"""


def mix(loop):
    return {tally["opcode"]: tally["count"] for tally in loop["mix"]}


class InspectTest(CommandTest):
    def report(self, *flags):
        return json.loads(self.tilegen("inspect", *flags, "--json").stdout)

    def text(self, *flags):
        return " ".join(self.tilegen("inspect", *flags).stdout.split())


class Report(InspectTest):
    def test_a_hopper_product(self):
        report = self.report(*WGMMA)
        self.assertIn("tile 128x256x64", report["config"])
        self.assertEqual(report["resources"]["registers"], 65536 // 384 // 8 * 8)
        self.assertEqual((report["occupancy"]["blocks"], report["occupancy"]["warps"]), (1, 12))
        staged = [region for region in report["regions"] if region["stages"] == 4]
        self.assertEqual(sorted(region["bytes"] for region in staged), [128 * 64 * 2, 256 * 64 * 2])
        self.assertEqual({region["swizzle_bytes"] for region in staged}, {128})
        self.assertEqual(mix(report["ptx_loop"])["wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16"], 4)
        self.assertEqual(report["bank_conflicts"]["extra_passes"], 0)
        self.assertGreater(report["bank_conflicts"]["accesses"], 0)
        if HAS_NVDISASM:
            self.assertEqual(mix(report["sass_loop"])["HGMMA"], 4)
            self.assertLess(report["sass_loop"]["instructions"], 100)
        self.assertEqual(self.report(*WGMMA, "--html", "k.html")["sass_loop"], report["sass_loop"])

    def test_an_endless_loop_does_not_hang_it(self):
        head = "tilegen 1\nkernel k\nscalar n: i32\nlaunch warps 1\ngrid 1\n"
        (self.folder / "k.tile").write_text(head + "for i in 0..9 step n { sync() }\n")
        self.assertIn("sync()", self.report("k.tile", "--arg", "n=0")["bank_conflicts"]["unknown"])

    def test_it_says_what_an_odd_pitch_rules_out(self):
        flags = ["--arch", "sm_90a", "--no-run", "--trans-b"]
        self.assertIn("not a multiple of 16 bytes", self.text(*flags, "-k", 4099))
        self.assertNotIn("not a multiple of 16 bytes", self.text(*flags, "-k", 4096))

    def test_it_says_why_a_lone_row_is_copied_in_small_pieces(self):
        flags = ["--arch", "sm_80", "--no-run", "-m", 1]
        self.assertIn("A is copied 4 bytes at a time, so that no copy", self.text(*flags, "-k", 4098))
        self.assertNotIn("A is copied", self.text(*flags, "-k", 4096))
        # It is turned on its way to shared memory, so it goes by the element whatever its length.
        self.assertNotIn("A is copied", self.text(*flags, "-k", 4098, "--dtype", "f32"))

    def test_the_sample_run_shrinks_the_epilogues_arguments_too(self):
        flags = "--batch 3 -m 700 -n 1202 -k 515 --gated --epilogue acc0*acc1*r+b"
        flags += " --arg r=f32[batch,m,1] --arg b=f16[n]"
        self.assertIn("batch 2", self.report(*flags.split())["bank_conflicts"]["sample"])

    def test_spills_are_explained(self):
        text = self.text(*"--arch sm_80 --recipe mma --tile 256x128x32 --warps 2x2 --no-run".split())
        self.assertRegex(text, r"spills of [1-9]\d* bytes stored.*do not fit in the registers")

    def test_bank_conflicts_are_counted_and_placed(self):
        self.write("k.tile", COLUMN)
        for backend in BACKENDS:
            conflicts = self.report("k.tile", "--backend", backend)["bank_conflicts"]
            self.assertEqual(
                conflicts["sites"], [{"kernel": "tg_column", "line": 12, "extra_passes": 31}], backend
            )
        self.assertIn("31 at line 12: let column", self.text("k.tile"))
        self.assertEqual(self.report("k.tile", "-D", "PADDING=1")["bank_conflicts"]["extra_passes"], 0)

    def test_a_fault_in_the_sample_run_is_reported(self):
        self.write("k.tile", COLUMN.replace("sync()\n", ""))
        self.assertIn("line 11", self.report("k.tile")["bank_conflicts"]["unknown"])

    def test_missing_tools_leave_the_rest(self):
        self.environment.update(PATH="/none")
        self.assertIn("cannot run nvdisasm", self.report(*WGMMA, "--no-run")["sass_loop"]["unknown"])
        self.environment.update(TILEGEN_NVRTC="/none")
        report = self.report(*WGMMA, "--html", "k.html")
        self.assertIn("no NVRTC", report["resources"]["unknown"])
        self.assertGreater(report["ptx_loop"]["instructions"], 4)
        self.assertEqual(report["bank_conflicts"]["extra_passes"], 0)

    def test_json_survives_any_file_name(self):
        name = b'caf\xc3\xa9 \xff"\\\t\xed\xa0\x80\xf7\xbf\xbf\xbf.tile'.decode(errors="surrogateescape")
        self.write(name, COLUMN)
        self.assertEqual(
            self.report(name, "--no-run")["subject"], 'caf\u00e9 \ufffd"\\\t' + "\ufffd" * 7 + ".tile"
        )

    def test_refusals(self):
        self.write("k.tile", COLUMN)
        self.write("k.ptx", TWO_KERNELS)
        self.write("empty.ptx", "")
        self.assert_refused("inspect k.tile --html k.tile", "k.tile")
        self.assert_refused("inspect k.tile --entry x", "--entry is for a .ptx file")
        self.assert_refused("inspect k.tile --json --html -", "both want stdout")
        self.assert_refused("inspect k.tile --nvdisasm /none --html k.html", "cannot run /none")
        self.assert_refused("inspect k.ptx --entry third", "it has first, second")
        self.assert_refused("inspect k.ptx --entry first -D A=1", "PTX already")
        self.assert_refused("inspect k.ptx --entry first --arch sm_50", "unknown target", "--arch")
        self.assert_refused("inspect empty.ptx", "no .target")


class PtxFiles(InspectTest):
    def test_a_kernel_by_name_with_a_turned_loop(self):
        self.write("k.ptx", TWO_KERNELS)
        report = self.report("k.ptx", "--entry", "second")
        self.assertEqual((report["arch"], report["threads"], report["shared_bytes"]), ("sm_80", 128, 40000))
        self.assertEqual(
            (report["occupancy"]["blocks"], report["occupancy"]["limited_by"]), (4, "shared memory")
        )
        wanted = {"fma.rn.f32": 2, "st.shared.f32": 1, "bra": 2, "bra.uni": 2, "sub.s32": 1}
        self.assertEqual(mix(report["ptx_loop"]), wanted | {"setp.le.s32": 1, "setp.eq.s32": 1})
        first = self.report("k.ptx")
        self.assertEqual((first["name"], first["ptx_loop"]["instructions"]), ("first", 0))
        self.assertIn("--threads", first["occupancy"]["unknown"])
        self.assertEqual(self.report("k.ptx", "--threads", 1024)["occupancy"]["blocks"], 2)

    def test_our_own_ptx_gives_what_its_product_gives(self):
        self.tilegen("gen", *WGMMA, "-o", "k.ptx")
        of_file, of_product = self.report("k.ptx"), self.report(*WGMMA, "--no-run")
        for part in ("resources", "occupancy", "shared_bytes", "ptx_loop"):
            self.assertEqual(of_file[part], of_product[part])

    def test_errors_have_the_files_line_numbers(self):
        self.write("k.ptx", TWO_KERNELS.replace("sub.s32", "bogus.s32"))
        self.assert_refused("inspect k.ptx --entry second --html k.html", "line 15;", "bogus")

    def test_notes_of_ptxas_are_put_in_plain_words(self):
        ptx = (ROOT / "tests/runtime/sim/hopper-gemm.ptx").read_text()
        self.write("k.ptx", re.sub(r"\.(maxntid|minnctapersm)[ \d,]*", "", ptx))
        self.assertRegex(self.text("k.ptx"), r"\(C75\d\d\).*'setmaxnreg' ignored.*Give it .maxntid")
        accumulator = re.search(r"wgmma.mma_async\S* *{([^,]+),", ptx)[1]
        self.write(
            "k.ptx",
            ptx.replace("wgmma.commit_group", f"neg.f32 {accumulator}, {accumulator}; wgmma.commit_group"),
        )
        self.assertRegex(self.text("k.ptx"), r"warpgroup.wait is injected by.*used with no wait before it")

    def test_cut_files_are_refused_or_read(self):
        for length in range(40, len(TWO_KERNELS), 61):
            self.write("k.ptx", TWO_KERNELS[:length])
            self.environment["TILEGEN_NVRTC"] = "/none"
            done = subprocess.run(
                [TILEGEN, "inspect", "k.ptx", "--entry", "second", "--html", "-"],
                cwd=self.folder,
                env=self.environment,
                capture_output=True,
                timeout=20,
            )
            self.assertEqual(done.returncode, 0 if "second" in TWO_KERNELS[:length] else 2, length)


@unittest.skipUnless(BROWSER, "no Chromium")
class Page(InspectTest):
    HELPERS = """
        const all = selector => [...document.querySelectorAll(selector)];
        const texts = selector => all(selector).map(node => node.textContent);
        const lineWith = (id, words) => all(`#${id} .linked`).find(line => line.textContent.includes(words));
        const pick = (id, index) =>
            Object.assign(all(`#${id} select`)[0], {selectedIndex: index}).dispatchEvent(new Event("change"));
        const visible = line => line.offsetTop >= line.parentNode.scrollTop &&
                                line.offsetTop < line.parentNode.scrollTop + line.parentNode.clientHeight;
    """

    def in_browser(self, flags, script):
        """What the script returns, once the page has drawn itself with no error."""
        self.tilegen("inspect", *flags, "--html", "k.html")
        page = (self.folder / "k.html").read_text()
        watch = "<script>const errors = []; onerror = message => errors.push(message);</script>"
        probe = f"""<script>let answer; try {{ answer = (() => {{ {self.HELPERS} {script} }})(); }}
            catch (error) {{ errors.push(error.stack); }}
            document.body.replaceChildren(JSON.stringify([errors, answer]));</script>"""
        self.write("probed.html", page.replace("<body>", "<body>" + watch, 1) + probe)
        options = (
            "--headless --no-sandbox --disable-gpu --disable-background-networking --window-size=1400,900"
        )
        self.environment.pop("MALLOC_PERTURB_", None)
        done = self.call(
            BROWSER,
            *options.split(),
            f"--user-data-dir={self.folder}/profile",
            "--dump-dom",
            (self.folder / "probed.html").as_uri(),
            timeout=120,
        )
        errors, answer = json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout, re.DOTALL)[1]))
        self.assertEqual(errors, [])
        return answer

    def test_lines_link_both_ways(self):
        seen = self.in_browser(
            WGMMA,
            """
            lineWith("tile", "mma_async(").click();
            const forward = {ptx: texts("#ptx .chosen"), sass: texts("#sass .chosen"),
                             shown: visible(all("#ptx .chosen.loop")[0])};
            lineWith("ptx", "wgmma.wait_group.sync.aligned 1").click();
            const back = texts("#tile .chosen");
            lineWith("tile", "mma_wait(1)").click();
            all("#tile .listing")[0].dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowUp"}));
            return {...forward, back, above: texts("#tile .chosen")};""",
        )
        self.assertEqual(sum("wgmma.mma_async" in line for line in seen["ptx"]), 4)
        self.assertEqual(any("HGMMA" in line for line in seen["sass"]), HAS_NVDISASM)
        self.assertTrue(seen["shown"])
        self.assertEqual([line.strip() for line in seen["back"]], ["mma_wait(1)"])
        self.assertIn("mma_async(", seen["above"][0])

    def test_pictures_agree_with_the_ptx_manual(self):
        seen = self.in_browser(
            [ROOT / "docs/examples/matmul.tile", "-D", "TILE_K=64"],
            """
            const sum = texts("#fragment title"), warps = texts("#warps title");
            pick("layouts", texts("#layouts option").findIndex(name => name.startsWith("first factor")));
            return {sum, warps, factor: texts("#fragment title"), swizzle: texts("#stored title"),
                    map: texts("#shared title")};""",
        )
        for row in range(16):
            for column in range(8):
                place, lane = f"row {row}, column {column}:", row % 8 * 4 + column // 2
                element = row // 8 * 2 + column % 2
                self.assertIn(f"{place} element {element} of thread {lane}", seen["sum"])
                self.assertIn(f"{place} element {element} of thread {lane}, {lane + 64}", seen["factor"])
        for row in range(8):
            for chunk in range(8):
                self.assertIn(
                    f"row {row} from column {chunk * 8}: byte {row * 128 + (chunk ^ row) * 16}",
                    seen["swizzle"],
                )
        self.assertIn("warp 3: rows 16 to 31, columns 8 to 15", seen["warps"])
        self.assertEqual(seen["map"], ["a: bytes 0 to 8191", "b: bytes 8192 to 16383"])

    def test_every_picture_of_each_recipe_draws(self):
        for recipe in ("simt", "wmma"):
            counts = self.in_browser(
                ["--arch", "sm_80", "--recipe", recipe, "--no-run", "--tile", "64x64x32", "--warps", "2x2"],
                """
                return ["layouts", "swizzle"].flatMap(id => all(`#${id} option`).map(
                    (_, index) => (pick(id, index), all(`#${id} rect`).length)));""",
            )
            self.assertGreater(len(counts), 3)
            self.assertGreater(min(counts), 1)

    def test_users_text_stays_text(self):
        name = "<img src=x onerror=alert(1)>.tile"
        self.write(name, COLUMN)
        seen = self.in_browser(
            [name],
            """return {title: document.title, source: texts("#tile .listing div"),
            subject: texts("#subject"), foreign: all("img, [src], [href]").length};""",
        )
        wanted = {
            "title": "tg_column for sm_90a",
            "source": COLUMN.splitlines(),
            "subject": [name],
            "foreign": 0,
        }
        self.assertEqual(seen | {"title": re.sub(r"sm_\w+", "sm_90a", seen["title"])}, wanted)

    @unittest.skipUnless(HAS_NVDISASM, "no nvdisasm")
    def test_a_ptx_file_links_to_its_sass(self):
        self.write("k.ptx", TWO_KERNELS)
        script = 'lineWith("sass", "STG").click(); return texts("#ptx .chosen");'
        self.assertEqual(
            self.in_browser(["k.ptx", "--entry", "second"], script), ["    st.global.f32 [%a], %x;"]
        )


if not re.search("^NVRTC +ok", DOCTOR, re.MULTILINE):
    print("skipped: no NVRTC")
    raise SystemExit(77)
main()
