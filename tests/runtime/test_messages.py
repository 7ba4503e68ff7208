"""What a reader is told: the compiler's errors and warnings, and where a fault is."""

import pickle

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import gemmbook as gb
from gemmbook.compiler import nvrtc

HEADER = """template <class T> __device__ void inner(T* x, int i) {
  x[i] = T(1) << 1;
}
template <class T> __device__ INLINING void outer(T* x, int i) { inner(x, i); }
"""
CALLS = """#include "parts.cuh"
__global__ void k(TYPE* x, int n) {
  SPARE
  outer(x, 0);
  outer(x, n);
}"""


def with_header(folder, header=HEADER, **defines):
    (folder / "parts.cuh").write_text(header)
    (folder / "mine.cu").write_text(CALLS)
    return gb.Kernel.from_file(
        folder / "mine.cu", "k", defines={"TYPE": "int", "INLINING": "", "SPARE": ""} | defines
    )


@pytest.mark.parametrize("inlining", ["__forceinline__", "__noinline__"])
def test_a_fault_in_a_header_names_both_lines(tmp_path, inlining):
    with pytest.raises(gb.KernelFault) as caught:
        with_header(tmp_path, INLINING=inlining).launch(1, 1, (np.zeros(4, np.int32), 4), device="emulator")
    assert caught.value.line == 5
    assert str(caught.value).splitlines()[1:4] == [
        "     5 | outer(x, n);",
        "The call leads to parts.cuh, line 2:",
        "     2 | x[i] = T(1) << 1;",
    ]


def test_a_fault_in_an_asm_of_several_lines_names_its_first(tmp_path):
    asm = 'asm volatile("{ .reg .b32 r;"\n" st.u32 [%0], 1; }"\n:\n: "l"(x + i)\n: "memory");'
    kernel = with_header(tmp_path, HEADER.replace("x[i] = T(1) << 1;", asm), INLINING="__forceinline__")
    with pytest.raises(gb.KernelFault, match=r"parts.cuh, line 2:\n +2 \| asm volatile"):
        kernel.launch(1, 1, (np.zeros(4, np.int32), 4), device="emulator")


@pytest.mark.parametrize(
    ("instructions", "operands"),
    [
        (["asm volatile(", '"st.u32 [%0], 1;"'], [':: "l"(x + 1));']),
        (['asm volatile("{"', '"st.u32 [%0], 1;\\n"', '"}" :: "l"(x + 1));'], []),
        (['asm volatile("st.u32 [%0], %1;" :: "l"(x + 1),'], ['"r" (7));']),
    ],
)
def test_a_fault_in_an_asm_quotes_its_instructions_and_not_its_operands(instructions, operands):
    kernel = gb.Kernel("\n".join(["__global__ void k(int* x) {", *instructions, *operands, "}"]), "k")
    with pytest.raises(gb.KernelFault) as caught:
        kernel.launch(1, 1, (np.zeros(1, np.int32),), device="emulator")
    assert [line.split(" | ")[1] for line in str(caught.value).splitlines() if " | " in line] == instructions


def test_an_error_in_a_template_opens_with_the_readers_line(tmp_path):
    with pytest.raises(gb.CompileError) as caught:
        with_header(tmp_path, TYPE="float", SPARE="int spare;")
    first, second, third, *_ = str(caught.value).splitlines()
    assert first.startswith("mine.cu(4): error: expression must have integral")
    assert (second, third) == ("  outer(x, 0);", f"  leads to {tmp_path}/parts.cuh(2)")
    error = pickle.loads(pickle.dumps(caught.value))
    assert "instantiation of" in error.log
    assert str(error).endswith(error.log)


def test_an_error_in_a_header_opens_with_the_include(tmp_path):
    with pytest.raises(gb.CompileError, match=r'^mine.cu\(1\): error: .*"oops".*\n  #include "parts.cuh"'):
        with_header(tmp_path, f"{HEADER}int y = oops;")


def test_an_error_comes_before_an_earlier_warning():
    with pytest.raises(gb.CompileError, match=r'^kernel.cu\(2\): error: identifier "y"'):
        gb.Kernel("__device__ void f() { int spare; }\n__global__ void k() { y = 1; }", "k")


DOUBTFUL = "__global__ void k(float* x) {\n  float sum;\n  *x = sum;\n}"


def test_warnings_are_shown_from_the_cache_too(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMBOOK_CACHE", str(tmp_path))
    for _ in range(2):
        with pytest.warns(gb.CompileWarning, match=r'kernel.cu\(3\).*"sum" is used before') as caught:
            kernel = gb.Kernel(DOUBTFUL, "k")
        assert [each.filename for each in caught] == [__file__]
        assert kernel.warnings == (str(caught[0].message),)
        monkeypatch.setattr(nvrtc, "compile_unit", None)


def test_a_notebook_shows_warnings_and_faults_and_no_traceback(capsys):
    shell = InteractiveShell.instance()
    try:
        gb.load_ipython_extension(shell)
        shell.run_cell(f"%%cuda\n{DOUBTFUL}")
        assert capsys.readouterr().err.startswith("line 4: warning")
        shell.run_cell("%%cuda\n__global__ void k(float* x) { *x = 1; }")
        shell.run_cell("k.launch(1, 1, (None,), device='emulator')")
    finally:
        InteractiveShell.clear_instance()
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("KernelFault: Out-of-bounds access in k, line 2")
    assert "*x = 1;" in lines[1]
    assert len(lines) == 4


@pytest.mark.parametrize(
    "call", ["load_matrix_sync(c, own, 16, mem_row_major);", "store_matrix_sync(own, c, 16, mem_row_major);"]
)
def test_wmma_on_a_threads_own_array(call):
    source = f"""#include <mma.h>
    using namespace nvcuda::wmma;
    __global__ void k(float* x, int n) {{
      float own[256];
      for (int i = 0; i < 256; i++) own[i] = x[i];
      fragment<accumulator, 16, 16, 16, float> c;
      load_matrix_sync(c, x, 16, mem_row_major);
      {call}
      x[threadIdx.x] = c.x[0] + own[n];
    }}"""
    kernel = gb.Kernel(source, "k")
    with pytest.raises(gb.KernelFault, match="WMMA cannot read local memory") as caught:
        kernel.launch(1, 32, (np.zeros(256, np.float32), 0), device="emulator")
    assert caught.value.line == 8
