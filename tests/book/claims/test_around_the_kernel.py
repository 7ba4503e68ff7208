"""What chapter 16 says about the recordings."""

from claims import NOISE, claim, experiment


def copies(source, target):
    rows = experiment("bandwidth")["rows"]
    return {row["bytes"]: row for row in rows if (row["source"], row["target"]) == (source, target)}


def top_gbps(source, target):
    return max(copies(source, target).items())[1]["gbps"]


def test_errors():
    outcomes = [outcome for _, outcome in experiment("errors")["calls"]]
    claim(16, "The guilty launch succeeds", outcomes[2] == "success" != outcomes[3])
    claim(16, "Running out of memory spoils one call", outcomes[0] != outcomes[1] == "success")
    claim(16, "every later call fails in the same way", outcomes[3] == outcomes[4])


def test_bandwidth():
    rows, uploads = experiment("bandwidth")["rows"], copies("pinned", "device")
    smallest = [row["gbps"] for row in rows if row["bytes"] == min(uploads)]
    pinned = top_gbps("pinned", "device"), top_gbps("device", "pinned")
    pageable = top_gbps("pageable", "device"), top_gbps("device", "pageable")
    claim(16, "The lines start close together at the left", max(smallest) < 4 * min(smallest))
    claim(
        16,
        "needs some megabytes to get up to speed",
        uploads[128 << 10]["gbps"] < 0.7 * pinned[0] < uploads[8 << 20]["gbps"],
    )
    claim(16, "pinned memory reaches most of the link's rating", min(pinned) > 0.5 * 64)
    claim(16, "pageable memory is several times slower", min(pinned) > 2 * max(pageable))
    claim(16, "Far above both is the copy within the device", top_gbps("device", "device") > 10 * max(pinned))
    half_way = uploads[min(uploads)]["ms"] * pinned[0] * 1e6 / 1024
    claim(16, "that is a few hundred KiB", 140 < half_way < 600)


def test_allocation():
    found = experiment("allocation")
    allocating, using = found["allocating_ms"], found["using_ms"]
    sending = found["bytes"] / top_gbps("pinned", "device") / 1e6
    claim(16, "pinning a buffer takes far longer", allocating["pinned (cudaHostAlloc)"] > 5 * sending)
    claim(16, "costs as much as many a kernel", allocating["device (cudaMalloc)"] > 0.02)
    resident, first = using["managed, last touched by the GPU"], using["managed, last touched by the host"]
    claim(16, "they are about as good as any others", resident < 2 * using["device memory"])
    claim(16, "many times as long as a pinned copy", first > 5 * sending)


def test_overlap():
    one, three, pageable = experiment("overlap")["timelines"].values()

    def length(spans):
        return max(span["end"] for span in spans)

    def busy(spans, *stages):
        return sum(span["end"] - span["start"] for span in spans if span["stage"] in stages)

    claim(16, "One stream takes about the 8 ms that we worked out", 0.8 < length(one) / 8 < 1.25)
    claim(16, "Three take much less", length(three) / length(one) < 0.7)
    claim(16, "It is still more than we predicted", length(three) > 3.4)
    stages = [busy(three, stage) for stage in ("upload", "multiply", "download")]
    claim(16, "each stage is slower than we allowed", min(stages) * NOISE > 2.7)
    claim(16, "the three stages overlap for most of the time", sum(stages) > 2 * length(three))
    in_turn = busy(pageable, "upload", "multiply", "download")
    claim(16, "nothing overlaps at all", length(pageable) > 0.98 * in_turn)


def test_launches():
    waiting, queued, graph = experiment("launches")["microseconds"].values()
    claim(16, "Not waiting saves a good part of the time", queued / waiting < 0.9)
    claim(16, "it is several times as fast again", queued / graph > 2)


def test_libraries():
    found, gpu = experiment("libraries"), experiment("properties")
    peak = 2 * gpu["MemoryClockRate"] * gpu["GlobalMemoryBusWidth"] / 8  # bytes a millisecond
    atomic, *others = found["sum"]["ms"].values()
    on_the_cpu, on_the_gpu = found["sort"]["ms"].values()
    claim(16, "a thousand times slower than the other two", 500 < atomic / max(others) < 2000)
    claim(16, "close to the memory's peak", 4 * found["sum"]["elements"] / max(others) > 0.75 * peak)
    claim(16, "hundreds of times as fast as a CPU core", 100 < on_the_cpu / on_the_gpu < 2000)
