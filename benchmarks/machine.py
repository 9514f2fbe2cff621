"""What this machine has, and the environment that lets every contender use all of it."""

import platform
import re
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_dispatch__, __cpu_features__

from nearkin.search.execution.cores import core_count

CORES = core_count()
HAS_AVX2 = __cpu_features__.get("AVX2", False)
HAS_AVX512 = __cpu_features__.get("AVX512_SKX", False)


def environment(only_avx2: bool) -> dict[str, str]:
    """Variables for the contenders' processes."""
    variables = {"OMP_NUM_THREADS": str(CORES)}
    if HAS_AVX2:  # faiss bundles an old OpenBLAS, which takes a processor that it does not know for SSE3
        variables["OPENBLAS_CORETYPE"] = "SkylakeX" if HAS_AVX512 and not only_avx2 else "Haswell"
    if only_avx2:
        wider = [name for name in __cpu_dispatch__ if re.match("AVX512|X86_V4", name)]
        variables |= {
            "NUMBA_CPU_NAME": "haswell",
            "NUMBA_CPU_FEATURES": "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+popcnt,+sse4.2",
            "NPY_DISABLE_CPU_FEATURES": " ".join(name for name in wider if __cpu_features__[name]),
            "FAISS_OPT_LEVEL": "avx2",
            "FAISS_SIMD_LEVEL": "AVX2",
            "MKL_ENABLE_INSTRUCTIONS": "AVX2",  # intelex's matrix products; its other loops have no switch
        }
    return variables


def describe(only_avx2: bool = False) -> str:
    """The hardware in one line."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    vectors = "AVX-512" if HAS_AVX512 else "AVX2" if HAS_AVX2 else platform.machine()
    name = model[1] if model else platform.processor()
    return f"{CORES} cores of {name}, {'AVX2 forced' if only_avx2 else vectors}"
