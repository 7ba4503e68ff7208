"""Ops with several results: the backward passes, `quantize`, and a new one with a gradient of its own."""

import numpy as np
import pytest
from arrays import assert_same, integers, on
from measure.fixtures import pretend_gpu  # noqa: F401

import gemmbook as gb
from gemmbook import ops
from gemmbook.measure import bench, verify
from gemmbook.measure.case import Case
from gemmbook.ops.layer_norm import layer_norm_backward
from gemmbook.plan import edits
from gemmbook.verify.reference import References

BACKWARD = ["softmax_backward", "layer_norm_backward", "activation_backward"]

BLEND = """
#include "types.cuh"
extern "C" __global__ void blend(const Input* x, const Input* y, Output* sum, Output* product,
                                 int N, float by) {
  int i = blockIdx.x * 64 + threadIdx.x;
  if (i < N) sum[i] = float(x[i]) + by * float(y[i]), product[i] = float(x[i]) * float(y[i]);
}
"""


class Blend(ops.Spec):
    name = "blend"
    inputs, outputs = {"x": "N", "y": "N"}, {"sum": "N", "product": "N"}
    saves = ("x", "y")

    def __init__(self, folder):
        launcher = ops.DenseLauncher(lambda p, n: ((-(-n // 64),), (64,)))
        self.ladder = (ops.Step("blend", "blend", "simt", "", self.dtypes, launcher, folder=folder),)

    def options(self, by: float = 1.0):
        return (("by", float(by)),)

    def reference(self, x, y):
        return x + y, x * y

    def gradient(self, call, dsum, dproduct):
        x, y = call.saved
        through_x, through_y = (call.run("blend", dproduct, other)[1] for other in (y, x))
        return {"x": dsum + through_x, "y": call.run("blend", through_y, dsum, **call.options)[0]}


@pytest.fixture
def blend(tmp_path):
    (tmp_path / "blend.cu").write_text(BLEND)
    ops.register(Blend(tmp_path))
    yield lambda *inputs, **options: ops.run("blend", *inputs, **options)
    del ops.registry.SPECS["blend"]
    edits.forget()


def test_a_new_op_returns_a_tuple_and_fills_one(blend, device):
    x, y = integers((70,), np.float32), integers((70,), np.float32, 1)
    arrays = on(device, x), on(device, y)
    for by in 2, 2, 3:  # on a GPU, the second call is a repeat
        assert_same(blend(*arrays, by=by, device=device)[0], x + by * y)
    both = on(device, np.zeros((70, 2), np.float32))
    out = both[:, 0], both[:, 1]
    for _ in range(2):
        assert blend(*arrays, out=out, device=device) is out
    assert_same(both, np.stack([x + y, x * y], 1))
    blend(*arrays, out=arrays, device=device)
    assert_same(arrays[1], x * y)
    assert verify("blend", "auto", 70, device=device).ok


def test_an_input_may_have_a_type_and_test_data_of_its_own(blend):
    spec = ops.spec_of("blend")
    spec.fixed_types = {"y": np.dtype(np.int32)}
    spec.special_inputs = lambda rng, sizes: {"y": rng.permutation(*sizes)}
    x, y, *_ = Case.of("blend", 9, "fp16").random_operands()
    assert (x.dtype, y.dtype, sorted(y)) == (np.float16, np.int32, list(range(9)))
    with pytest.raises(TypeError, match="y must be int32; got float16"):
        blend(x, x)


@pytest.mark.parametrize(
    ("out", "error", "words"),
    [
        (lambda z: z[:4], TypeError, "a tuple with an array for each of sum, product"),
        (lambda z: (z[:4], None), TypeError, r"out\[1\] must be a NumPy"),
        (lambda z: (z[:4], z[4:7]), ValueError, r"out\[1\] must have shape \(4,\)"),
        (lambda z: (z[:4], z[3:7]), ValueError, "share memory"),
    ],
)
def test_a_wrong_out_is_refused_and_left_as_it_was(blend, out, error, words):
    x, z = np.ones(4, np.float32), np.zeros(8, np.float32)
    with pytest.raises(error, match=words):
        blend(x, x, out=out(z))
    assert not z.any()


@pytest.mark.slow
def test_a_new_op_gets_its_pytorch_operator_and_gradient_from_its_spec(blend):
    torch = pytest.importorskip("torch")

    def ours(x, y):
        total, product = ops.run("blend", x, y, by=3.0)
        return total * product

    torch.compiler.reset()
    compiled = torch.compile(ours, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for function, size in (compiled, 5), (compiled, 7), (ours, 6):
            x, y = leaves = [torch.arange(start, start + size, 1.0, requires_grad=True) for start in (-2, 1)]
            results = function(x, y), (x + 3 * y) * x * y
            torch.testing.assert_close(*((z, torch.autograd.grad(z.sum(), leaves)) for z in results))
    out = torch.empty(6), torch.empty(6)
    torch.ops.gemmbook.blend_out(*out, x.detach(), y.detach(), by=2.0)
    torch.testing.assert_close(out, (x + 2 * y, x * y))


@pytest.mark.parametrize("op", [*BACKWARD, "quantize"])
@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
def test_a_spec_accepts_its_kernel_and_notices_an_error_in_each_result(op, dtype, device):
    case = Case.of(op, ops.spec_of(op).fitted((70, 36)), dtype)
    assert verify(op, "auto", case.shape, dtype, device=device).ok
    operands = case.random_operands()
    references = References(case.spec, operands)
    case.run("auto", operands, device)
    for result in references.results:
        assert references.verdict().ok
        right = result.copy()
        result[...] = right.astype(np.float32) * (0.999 if result.dtype == np.float32 else 0.8)
        assert not references.verdict().ok
        result[...] = right


def test_a_backward_pass_is_traced_explained_and_timed(pretend_gpu):  # noqa: F811
    x, weight = np.ones((8, 32), np.float32), np.ones(32, np.float32)
    launches = [line.split(":")[0] for line in gb.explain("layer_norm_backward", x, x, weight).splitlines()]
    assert launches == ["one_pass", "column_sums"]
    for op in BACKWARD:
        assert (
            x.nbytes // 32 <= gb.trace(op, x, x).global_store_sectors <= x.nbytes // 32 + len(x)
        )  # and sums
        assert {row.ms for row in bench(op, None, [8]).rows} == {1.0}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "shape"),
    [
        ("layer_norm_backward", (300, 133)),
        ("one_pass", (135, 4100)),
        ("one_pass", (2, 8200)),
        ("auto", (2, 8193)),
    ],
)
def test_layer_norms_gradients_for_rows_that_come_in_turns(kernel, shape, device):
    assert verify("layer_norm_backward", kernel, shape, device=device).ok


def test_layer_norms_gradients_go_to_any_views(device):
    x, dy = (on(device, integers((70, 8), np.float32, seed)) for seed in (0, 1))
    room = on(device, np.zeros((8, 72), np.float32))
    out = room[:, :70].T, room[:, 70], room[:, 71]
    layer_norm_backward(x, dy, out=out, device=device)
    for got, right in zip(out, layer_norm_backward(x, dy, device=device), strict=True):
        assert (got == right).all()


LAYER_NORM_BACKWARD = """
__global__ void k(const float* x, const float* dy, const float* weight, float* dx, float* dweight,
                  float* dbias, int M, int N) {
  int row = blockIdx.x * 64 + threadIdx.x;
  if (row >= M) return;
  x += row * N, dy += row * N, dx += row * N;
  float mean = 0, variance = 0, g = 0, gh = 0;
  for (int i = 0; i < N; i++) mean += x[i];
  mean /= N;
  for (int i = 0; i < N; i++) variance += (x[i] - mean) * (x[i] - mean);
  float scale = rsqrtf(variance / N + 1e-5f);
  for (int i = 0; i < N; i++) g += dy[i] * weight[i], gh += dy[i] * weight[i] * (x[i] - mean) * scale;
  for (int i = 0; i < N; i++) {
    float h = (x[i] - mean) * scale;
    dx[i] = scale * (dy[i] * weight[i] - g / N - h * gh / N);
    atomicAdd(dweight + i, dy[i] * h), atomicAdd(dbias + i, dy[i]);
  }
}
"""


@pytest.mark.slow
def test_the_checker_judges_a_backward_pass():
    def check(source):
        return gb.check(
            gb.Kernel(source, "k"), "layer_norm_backward", block=64, grid=lambda m, n: -(-m // 64)
        )

    assert check(LAYER_NORM_BACKWARD).failure is None
    for right, wrong, result in [(" - g / N", "", "dx"), ("dy[i] * h)", "dy[i] * x[i])", "dweight")]:
        report = check(LAYER_NORM_BACKWARD.replace(right, wrong))
        assert report.failure.kind == "wrong" and f"{result} is wrong" in repr(report)


@pytest.mark.gpu
@pytest.mark.parametrize("op", [*BACKWARD, "quantize"])
def test_bench_on_a_gpu(op):
    assert all(row.ms for row in bench(op, None, [512], "bf16", iters=2).rows)
