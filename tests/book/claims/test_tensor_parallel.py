"""What chapter 18 says about the recordings, and about the model that is built on them."""

from itertools import pairwise

from claims import claim, recorded

from gemmbook.parallel import cost


def times():
    first = {shape: recorded("auto", shape, "float16", "float16").ms for shape in cost.SHAPES}
    second = {shape: recorded("auto", shape, "float16", "float32").ms for shape in cost.SECOND_SHAPES}
    return first, second


def predictions(block, link):
    return {p: cost.predict(block, p, cost.Cluster(link), *times()) for p in cost.RANKS}


def test_one_gpu():
    best = recorded("auto", 4096, "float16")
    claim(18, "is about as fast as one GPU allows", best.share > 0.9)


def test_the_products_of_shards():
    first, second = times()
    firsts = [first[cost.GPT3.product(p)] for p in cost.RANKS]
    seconds = [second[cost.GPT3.second_product(p)] for p in cost.RANKS]
    gains = [before / after for column in (firsts, seconds) for before, after in pairwise(column)]
    claim(18, "GPT-3's products roughly halve", all(round(gain) == 2 for gain in gains))
    claim(18, "The second lags a little", 1 < seconds[-1] / firsts[-1] < 1.5)
    small = [first[cost.GPT2.product(p)] for p in (8, 32)]
    claim(18, "GPT-2's products soon stop shrinking", small[0] < 2 * small[1])


def test_the_model():
    small, large = predictions(cost.GPT2, cost.NVLINK), predictions(cost.GPT3, cost.NVLINK)
    over_pcie = predictions(cost.GPT3, cost.PCIE)[8].speedup
    claim(18, "it gains nothing even from a second", small[2].speedup < 1.1)
    claim(18, "gains well on the eight GPUs of a node", large[8].speedup > 4.5)
    claim(18, "provided that NVLink joins them", over_pcie < large[8].speedup / 2)
    beyond = large[16], large[32]
    claim(18, "sending takes longer than multiplying", all(p.communication_ms > p.compute_ms for p in beyond))
    claim(18, "four times the GPUs buy little more speed", large[32].speedup < 1.4 * large[8].speedup)
