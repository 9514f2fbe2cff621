"""Code for processors other than this one: run where that is safe, and otherwise only compiled."""

import pickle
import platform

import llvmlite.binding as llvm
import pytest
from engine import LARGE, build, draw, run_python

from nearkin.kernels.compiler.instructions import chosen, runnable
from nearkin.kernels.scan.panels import scanner
from nearkin.kernels.scan.tile import BYTES, GRID, WORDS

pytestmark = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 compiler")

# A table and a metric for each coding of the scan.
SCANS = [(LARGE, 130, "euclidean"), (100, 9, "euclidean"), (100, 9, "manhattan")]


def answers(backends):
    found = []
    for *shape, metric in SCANS:
        X, Q = draw("normal", *shape)
        found += [build(X, backend, metric).query(Q, 5) for backend in backends]
    return [(distances.tobytes(), rows.tobytes()) for distances, rows in found]


@pytest.mark.long
def test_a_generic_processor_gives_the_same_bits_from_code_that_compiles_for_arm(tmp_path):
    code = """
        import gc, pathlib, pickle, re, sys
        import llvmlite.binding as llvm
        from numba.core.dispatcher import Dispatcher
        from kernels.test_processors import answers
        from nearkin.kernels.compiler.instructions import available

        assert list(available()) == ["portable", "portable512"]
        pathlib.Path(sys.argv[1]).write_bytes(pickle.dumps(answers(["tree", "scan"])))
        kernels = [thing for thing in gc.get_objects() if type(thing).__base__ is Dispatcher]
        modules = [module for kernel in kernels for module in kernel.inspect_llvm().values()]
        assert any("scan_portable_bytes" in module for module in modules)
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        arm = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine()
        for text in modules:
            assert "llvm.x86" not in text
            if "scan_portable" in text:
                module = llvm.parse_assembly(text)
                module.triple, module.data_layout = arm.triple, str(arm.target_data)
                assert re.search(r"v[0-9]+[.]4s", arm.emit_assembly(module))
    """
    saved = tmp_path / "answers"
    run_python(code, saved, NUMBA_CPU_NAME="generic", NEARKIN_CACHE_DIR=tmp_path, NEARKIN_INSTRUCTIONS="")
    assert pickle.loads(saved.read_bytes()) == answers(["tree", "scan"])


@pytest.mark.parametrize(
    ("triple", "processor", "features", "best"),
    [
        ("arm64-apple-darwin", "apple-m1", "", "dotprod"),
        ("aarch64-linux-gnu", "neoverse-n1", "+neon,+lse", "dotprod"),
        ("aarch64-linux-gnu", "cortex-a72", "+neon", "neon"),
        ("aarch64-linux-gnu", "generic", "", "neon"),
        ("x86_64-linux-gnu", "alderlake", "+avx2,+avxvnni,-avx512f", "vnni256"),
        ("x86_64-linux-gnu", "skylake-avx512", "+avx2,+avx512f,+avx512bw,-avx512vnni,-avxvnni", "avx512"),
        ("x86_64-linux-gnu", "nehalem", "+sse4.2,-avx2", "portable"),
    ],
)
def test_each_processor_gets_its_best_instructions(triple, processor, features, best):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    assert next(iter(runnable(triple, processor, features))) == best


@pytest.mark.parametrize(
    ("processor", "features", "name", "register"),
    [
        ("icelake-server", "+avx512f,+avx512bw,+avx512vl,+avx512dq,+avx512vnni", "vnni", "zmm"),
        pytest.param("alderlake", "+avxvnni", "vnni256", "ymm", marks=pytest.mark.long),
    ],
)
def test_the_scan_compiles_to_vnni(processor, features, name, register, tmp_path):
    """The kernels are never called there, so their argument types are taken from searches here."""
    code = """
        import pathlib, pickle, re, sys
        from nearkin.kernels.compiler.instructions import chosen
        from nearkin.kernels.scan.panels import scanner

        assert chosen().name == sys.argv[2]
        for coding, instruction, signature in pickle.loads(pathlib.Path(sys.argv[1]).read_bytes()):
            scan = scanner(chosen(), coding)
            scan.compile(signature)
            assert re.search(f"({instruction}).*{sys.argv[3]}", scan.inspect_asm(signature)), coding
    """
    answers(["scan"])
    wanted = {BYTES: "vpdpbusd", WORDS: "vpmaddwd|vpdpwssd", GRID: "vpsadbw"}
    jobs = [(coding, word, scanner(chosen(), coding).signatures[0]) for coding, word in wanted.items()]
    (tmp_path / "jobs").write_bytes(pickle.dumps(jobs))
    run_python(
        code,
        tmp_path / "jobs",
        name,
        register,
        NUMBA_CPU_NAME=processor,
        NUMBA_CPU_FEATURES=f"+avx2,+fma,{features}",
        NEARKIN_CACHE_DIR=tmp_path,
        NEARKIN_INSTRUCTIONS="",
    )
