"""What chapter 29 says of speeds, and of the compiler's output, which nbval does not compare."""

import nbformat
from claims import CHAPTERS, claim, recorded


def shown():
    cells = nbformat.read(CHAPTERS / "29_triton.ipynb", as_version=4).cells
    return " ".join(
        each.get("data", {}).get("text/plain", "") for c in cells for each in c.get("outputs", ())
    )


def test_the_stored_listings_have_what_was_predicted():
    text = shown()
    claim(29, "2 vector loads for each array", "→ 2 ld.global.v4" in text)
    claim(29, "four times as many loads", "→ 8 ld.global\n" in text)
    claim(29, "7 shuffles for each of the two reductions", text.count("7 shfl") == 2)
    claim(29, "16 copies for $A$ and 32 for $B$", "16 cp.async.cg" in text and "32 cp.async.cg" in text)
    claim(29, "$A$ has dropped out of it", "ld.global, cp.async.cg" in text)


def test_the_speeds():
    softmax = recorded("triton_softmax", (32768, 4096), "bfloat16", op="softmax")
    claim(29, "both are near the speed of a plain copy", softmax.share > 0.9)
    claim(29, "come close to cuBLAS's speed", recorded("triton_matmul", 4096, "bfloat16").share > 0.85)
    slow, ours, fast, last = (
        recorded(kernel, (1, 16, 4096, 128, 4096), "bfloat16", op="attention").ms
        for kernel in ("flash_mma", "triton_attention", "flash_wgmma", "flash_lazy")
    )
    claim(29, "a speed between those of `flash_mma` and `flash_wgmma`", slow > ours > fast)
    claim(29, "our last kernel is far ahead of it", ours > 1.3 * last)
