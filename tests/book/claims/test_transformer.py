"""The sentences about speed in the chapters on reductions, fusion and attention."""

from claims import NOISE, about, claim, level, recorded


def rows(op, kernels, shape):
    return [recorded(kernel, shape, "bfloat16", op=op) for kernel in kernels]


def test_the_softmaxes():
    names = "atomic", "tree", "shuffle", "online", "in_registers"
    atomic, tree, shuffle, online, last = (row.share for row in rows("softmax", names, (32768, 4096)))
    claim(21, "hold their kernel well below a half", atomic < 0.4)
    claim(21, "are well above it", min(tree, shuffle) > 0.6)
    claim(21, "`online` is no gain here", online < 1.02 * shuffle)
    claim(21, "runs at the speed of a copy", level(last))


def test_short_rows_and_long_ones():
    pairs = [rows("softmax", ("online", "auto"), shape) for shape in [(524288, 64), (8, 1048576)]]
    claim(21, "is many times as fast on each", all(block.ms > 5 * fitted.ms for block, fitted in pairs))


def test_fusion():
    names = "separate", "fused_bias", "fused_gelu", "auto"
    found = rows("linear_gelu", names, (8192, 3072, 768))
    separate, bias, gelu, auto = (1000 * row.ms for row in found)
    one_pass = 2 * 2 * 8192 * 3072 / 3.35e6
    saves = separate > bias > gelu and about((separate - gelu) / 2, one_pass)
    claim(22, "each fusion saves about one pass over $H$", saves)
    claim(22, "keeps up with cuBLASLt", found[-1].share > 1 / NOISE)
    claim(22, "would nearly double the time", about((separate - gelu) / auto, 0.9))


def test_attention():
    names = "flash", "flash_mma", "flash_wgmma", "flash_overlapped", "flash_pingpong"
    flash, mma, wgmma, overlapped, turns = (
        row.share for row in rows("attention", names, (1, 16, 4096, 128, 4096))
    )
    claim(23, "the great leaps", mma > 5 * flash)
    claim(23, "more than doubles the speed again", 2 < wgmma / mma < 3)
    claim(23, "gains up to a tenth more", 1 < overlapped / wgmma < 1.15)
    claim(23, "comes close to cuDNN", 0.85 < wgmma < 1)
    claim(23, "adds next to nothing at this size", 1 / NOISE < turns / overlapped < NOISE)
    [lazy] = rows("attention", ["flash_lazy"], (1, 16, 4096, 128, 4096))
    claim(23, "worth a few per cent more", 1.01 < lazy.share / turns < 1.15)
    claim(23, "at least level with cuDNN", lazy.share > 1 / NOISE)


def test_decoding():
    whole, split = rows("attention", ["flash_pingpong", "flash_decode"], (1, 32, 1, 128, 32768))
    floor = 2**29 / 3.35e6
    claim(
        23,
        "that is 160 µs, and the split reaches most of that speed",
        round(floor) == 160 and 0.7 < floor / (1000 * split.ms) < 1,
    )
    claim(23, "takes about twice as long", round(whole.ms / split.ms) == 2)


def test_the_backward_pass():
    names = "backward_unfused", "backward_flash", "backward_mma", "backward_wgmma"
    unfused, flash, mma, wgmma = (
        row.share for row in rows("attention_backward", names, (1, 16, 4096, 128, 4096))
    )
    claim(33, "is worth a few times the speed", 2 < flash / unfused < 6)
    claim(33, "the tensor cores about ten times", about(mma / flash, 10))
    claim(33, "at least twice again", wgmma > 2 * mma)
    claim(33, "ends close to PyTorch", 0.85 < wgmma < 1.2)
