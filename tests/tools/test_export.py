"""Exported C, compiled as strict C99 and run through the driver alone: a stand-in, or a GPU's."""

import json
import os
import shlex
import unittest

import numpy as np
from harness import DEVICE, ROOT, CommandTest, integers, main

COMPILER = shlex.split(os.environ.get("TEST_CC", "cc"))
STRICT = "-std=c99 -Wall -Wextra -Wpedantic -Wshadow -Werror -O1".split()
on_standin = unittest.skipUnless(DEVICE == "sim", "it needs cards of several kinds")
TARGETS = "sm_80,sm_90a" if DEVICE == "sim" else "sm_75,sm_80,sm_90a,sm_100,sm_120"


class Export(CommandTest):
    def setUp(self):
        super().setUp()
        if DEVICE == "sim":
            self.use_standin_gpu()

    def export(self, flags, targets=TARGETS, folder="out"):
        self.tilegen("export", *flags.split(), "--arch", targets, "--prefix", "p", "-o", folder)
        return json.loads((self.folder / folder / "p.json").read_text())

    def build(self, body):
        self.write(
            "out/call.h", f"static int call(const p_kernels *kernels, int m, char **in)\n{{\n{body}\n}}\n"
        )
        self.call(
            *COMPILER, *STRICT, "-Iout", ROOT / "tests/tools/export_host.c", "out/p.c", "-ldl", "-o", "host"
        )

    def build_product(self, name, fields="", less_workspace=0):
        self.build(f"""p_{name}_args args = {{.m = m, .a = in[0], .b = in[1], .d = in[2]}}; {fields}
            size_t size = p_{name}_workspace_size(kernels, m);
            return p_{name}(kernels, &args, allocate(size), size - {less_workspace}, NULL);""")

    def launch(self, m, *arrays, result="no error"):
        """Gives the arrays as the call left them."""
        for index, array in enumerate(arrays):
            array.tofile(self.folder / str(index))
        self.assertIn(result, self.call("./host", m, *range(len(arrays))).stdout)
        return [np.fromfile(self.folder / str(i), x.dtype).reshape(x.shape) for i, x in enumerate(arrays)]

    def each_route(self, function):
        """Both ends of each range of m, on the card that it is for."""
        for route in function["routes"]:
            self.environment["STANDIN_CUDA_CARD"] = route["target"].removesuffix("a")
            yield from sorted({route["min_m"], route["max_m"]})

    def test_a_layer_at_every_route(self):
        self.write("list.csv", "m,n,k,layout\n1,128,256,nt\n200,128,256,nt\n")
        [function] = self.export("--shapes list.csv")["functions"]
        self.assertEqual((function["min_m"], function["max_m"]), (1, 200))
        self.build_product("n128_k256_f16_nt")
        weight = integers(128, 256)
        for m in self.each_route(function):
            x = integers(m, 256)
            self.assert_same(self.launch(m, x, weight, np.zeros((m, 128), "f2"))[2], x @ weight.T)
        self.launch(201, x, weight, x, result="outside what the kernel was exported for")
        self.launch(0, x, weight, x)

    def test_every_kind_of_argument(self):
        flags = "-m 21 --min-m 20 -n 48 -k 32 --batch 2 --trans-a --trans-b --alpha 2 --beta 2 --gated"
        epilogue = "acc0*int+acc1*row+all --arg int=1 --arg row=f32[m,1] --arg all=f16[batch,m,n]"
        [function] = self.export(f"{flags} --out-dtype f32 --epilogue {epilogue}")["functions"]
        fields = """args.pitch_b = 40; args.alpha = -1; args.beta = 3; args.c = in[3];
                    args.arg_int = 0.5; args.arg_row = in[4]; args.arg_all = in[5];"""
        self.build_product("n48_k32_batch2_f16_to_f32_tt", fields)
        for m in self.each_route(function):
            a, b, c = integers(2, 32, m), integers(2, 48, 40), integers(2, m, 48, dtype="f4")
            row, whole = integers(m, 1, dtype="f4"), integers(2, m, 24)
            first, second = np.split(3 * c - a.swapaxes(1, 2) @ b[..., :32].swapaxes(1, 2), 2, axis=2)
            got = self.launch(m, a, b, np.zeros((2, m, 24), "f4"), c, row, whole)[2]
            self.assert_same(got, first / 2 + second * row + whole)

    def test_routes_with_a_workspace(self):
        [function] = self.export("-m 40 --min-m 33 -n 33 -k 1001 --dtype i8 --alpha 2 --split-k 3")[
            "functions"
        ]
        self.build_product("n33_k1001_i8_nn", "args.alpha = -3;")
        b = integers(1001, 33, dtype="i1")
        for m in self.each_route(function):
            a, d = integers(m, 1001, dtype="i1"), np.zeros((m, 33), "i4")
            self.assert_same(self.launch(m, a, b, d)[2], -3 * a.astype("i4") @ b)
        self.assertTrue(all(route["workspace_bytes"] for route in function["routes"]))
        self.build_product("n33_k1001_i8_nn", less_workspace=1)
        self.launch(m, a, b, d, result="workspace is too small")

    def need_hopper(self):
        if DEVICE != "sim" and "sm_90," not in self.tilegen("doctor").stdout:
            self.skipTest("wgmma needs a Hopper card")

    def test_stream_k_on_a_card_with_other_sms_than_the_typical(self):
        self.need_hopper()
        flags = "-m 200 -n 192 -k 512 --recipe wgmma --tile 64x64x64 --stream-k"
        [function] = self.export(flags, targets="sm_90a")["functions"]
        self.build_product("n192_k512_f16_nn")
        for m in self.each_route(function):
            a, b = integers(m, 512), integers(512, 192)
            self.assert_same(self.launch(m, a, b, np.zeros((m, 192), "f2"))[2], a @ b)

    def test_tensor_maps_and_clusters(self):
        self.need_hopper()
        flags = (
            "-m 300 -n 136 -k 200 --batch 2 --recipe wgmma --tile 128x64x64 --cluster 2x1 --dependent-launch"
        )
        manifest = self.export(flags, targets="sm_90a")
        self.assertEqual({kernel["cluster_size"] for kernel in manifest["kernels"]}, {2})
        self.assertIn("{TENSOR_MAP,", (self.folder / "out/p.c").read_text())
        self.build_product("n136_k200_batch2_f16_nn")
        for m in self.each_route(manifest["functions"][0]):
            a, b = integers(2, m, 200), integers(2, 200, 136)
            self.assert_same(self.launch(m, a, b, np.zeros((2, m, 136), "f2"))[2], a @ b)

    def test_broken_promises_launch_nothing(self):
        self.export("-m 16 --min-m 16 -n 64 -k 64")
        a, b, d = integers(32, 64), integers(64, 64), np.ones((32, 64), "f2")
        for fields, result in [
            ("args.a = in[0] + 2;", "alignment"),
            ("args.pitch_a = 65;", "alignment"),
            ("args.b = NULL;", "NULL"),
            ("args.pitch_d = 56;", "pitch"),
        ]:
            self.build_product("n64_k64_f16_nn", fields)
            self.assert_same(self.launch(16, a, b, d, result=result)[2], d)

    def test_tile_kernel(self):
        self.export(f"{ROOT}/tests/tools/axpy.tile -D ROWS=8")
        self.build("""p_launch_args args = {.arg_m = m, .arg_n = 40, .arg_scale = 3, .arg_x = in[0],
                          .strides_x = {50, 1}, .arg_y = in[1], .arg_old = in[2]};
                      return p_launch(kernels, &args, NULL);""")
        x, y = integers(21, 50, dtype="f4"), integers(21, 40, dtype="f4")
        _, new, old = self.launch(21, x, y, np.zeros((21, 40), "f2"))
        self.assert_same(new, 3 * x[:, :40] + y)
        self.assert_same(old, y, "f2")
        self.launch(-100, x, y, old, result="outside what")

    @on_standin
    def test_a_cubin_serves_its_own_family(self):
        self.export("-m 8 --min-m 8 -n 16 -k 16", targets="sm_80")
        self.build_product("n16_k16_f16_nn")
        a, b = integers(8, 16), integers(16, 16)
        self.launch(8, a, b, a, result="for sm_80, and none suits this GPU")
        self.environment["STANDIN_CUDA_CARD"] = "sm_89"
        self.assert_same(self.launch(8, a, b, a)[2], a @ b)

    @on_standin
    def test_the_bytes_are_the_same_on_every_run(self):
        flags = "-m 8 --min-m 8 -n 64 -k 64"
        self.export(flags)
        self.environment.update(TILEGEN_CACHE_MIB="0", STANDIN_CUDA_CARD="sm_75")
        self.export(flags, folder="again")
        for name in ("p.c", "p.h", "p.json"):
            self.assertEqual(
                (self.folder / "out" / name).read_bytes(), (self.folder / "again" / name).read_bytes()
            )

    @on_standin
    def test_the_manifest_keeps_the_form_of_version_1(self):
        def form(value):
            if isinstance(value, dict):
                return {key: form(item) for key, item in value.items()}
            return [form(value[0])] if isinstance(value, list) else type(value)

        self.tilegen(*"export -m 8 --min-m 8 -n 64 -k 64 --prefix p -o out --epilogue".split(), "relu(\tacc)")
        manifest = json.loads((self.folder / "out/p.json").read_text())
        self.assertEqual((manifest["version"], manifest["functions"][0]["epilogue"]), (1, "relu(\tacc)"))
        self.assertEqual(form(manifest), form(json.loads((ROOT / "tests/tools/manifest-1.json").read_text())))


main()
