from claims import claim, experiment


def test_the_ladder():
    data = experiment("decoding")
    ops, fused, graph, early = (data["ladder"][step] for step in ("ops", "fused", "graph", "early"))
    claim(31, "takes several times the floor", ops > 3 * data["bytes"] / 3350e9)
    claim(31, "Fusion is by far the largest gain", ops - fused > 2 * (fused - early))
    claim(31, "each save a smaller part", fused > graph > early)
    claim(31, "over two thirds of the limit", data["bytes"] / 3350e9 / early > 2 / 3)
    claim(31, "far less than eight times as long as one", data["batches"]["8"] < 3 * early)
    claim(31, "does not give four times the speed", data["bits"]["4"] > early / 4)
