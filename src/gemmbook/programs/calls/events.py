"""Events: recording them, waiting for them, and the time between two."""

import time
from dataclasses import dataclass

from gemmbook.programs.calls.captures import (
    Capture,
    Captures,
    refuse_default_stream,
    refuse_unsafe,
    refuse_wait,
)
from gemmbook.programs.calls.estimates import Clock
from gemmbook.programs.calls.streams import (
    LEGACY,
    calling_line,
    check_on_device,
    create,
    enqueue,
    find,
    order_of,
    resolved,
    use,
    wait_or_query,
)
from gemmbook.programs.failures import CallRefused, check_flags, require
from gemmbook.programs.session import ProgramSession, Word, serves
from gemmbook.programs.timeline import Timeline
from gemmbook.programs.work import host_waits

_BLOCKING_SYNC, _NO_TIMING, _INTERPROCESS = 1, 2, 4  # an event's flags
_EXTERNAL = 1  # the flag by which recording or waiting becomes a node of a graph


@dataclass
class StreamEvent:
    """It stands for the work in `clock`, or else for the nodes of a `capture` at the positions in `tail`."""

    flags: int
    device: int
    time: float | None = None
    capture: Capture | None = None
    tail: frozenset[int] = frozenset()
    clock: int = 0


class Events(dict[int, StreamEvent]):
    """By handle."""


def _recorded(s: ProgramSession, event: int) -> StreamEvent:
    found = find(s.unit(Events), event, "event")
    if found.capture and found.capture not in s.unit(Captures):
        raise CallRefused(
            "InvalidValue",
            "the event was last recorded during a capture, where it only links the graph's nodes. Record it "
            "before or after cudaGraphLaunch, or capture it with cudaEventRecordExternal",
            s.place("The capture began at", found.capture.begun),
        )
    return found


@serves("cudaEventCreate", "cudaEventCreateWithFlags")
def create_event(s: ProgramSession, out: Word, flags: int) -> None:
    flags = flags if "Flags" in s.call.name else 0
    check_flags(flags, _BLOCKING_SYNC | _NO_TIMING | _INTERPROCESS)
    require(flags & _NO_TIMING or not flags & _INTERPROCESS, "an interprocess event cannot have timing")
    create(s, s.unit(Events), out, StreamEvent(flags, s.device))


@serves("cudaEventRecord", "cudaEventRecordWithFlags")
def record_event(s: ProgramSession, event: Word, stream: Word, flags: int) -> None:
    found, flags = find(s.unit(Events), event, "event"), flags if "Flags" in s.call.name else 0
    check_flags(flags, _EXTERNAL)
    capture, order = use(s, stream), order_of(s, stream)
    require(capture or not flags, "cudaEventRecordExternal is only for a capture", "IllegalState")
    check_on_device(s, stream, found.device, "event")
    require(
        order.device == found.device,
        f"the event belongs to GPU {found.device}. Call cudaSetDevice({found.device}) first",
        "InvalidResourceHandle",
    )

    def happen(clock: int) -> None:
        found.time = s.unit(Clock).seconds if s.options.estimate_for else time.perf_counter()
        found.capture, found.clock = None, clock

    if not capture:
        happen(s.unit(Timeline).advance(order))
    elif flags:
        enqueue(s, stream, lambda: happen(s.unit(Timeline).all_on(found.device)))
    else:
        found.capture, found.tail = capture, capture.tails[resolved(s, stream)]


@serves("cudaStreamWaitEvent")
def wait_event(s: ProgramSession, stream: Word, event: Word, flags: int) -> None:
    check_flags(flags, _EXTERNAL)
    found, capture, stream = _recorded(s, event), use(s, stream), Word(resolved(s, stream))
    if capture and flags:
        enqueue(s, stream, lambda: host_waits(s, found.clock))
    elif found.capture:
        if stream == LEGACY:
            refuse_default_stream(s, found.capture)
        if capture and capture is not found.capture:
            raise capture.refusal(s, "StreamCaptureMerge", "the event belongs to another capture")
        found.capture.tails[stream] = found.capture.tails.get(stream, frozenset()) | found.tail
        found.capture.blocking |= order_of(s, stream).blocking
    elif not capture:
        s.unit(Timeline).advance(order_of(s, stream), found.clock)
    elif found.time is not None:
        raise capture.refusal(
            s,
            "StreamCaptureIsolation",
            "a captured stream cannot wait for an event that was recorded outside the capture. Wait for it "
            "before cudaStreamBeginCapture, or before cudaGraphLaunch",
        )


@serves("cudaEventSynchronize", "cudaEventQuery")
def wait_for_event(s: ProgramSession, event: Word) -> None:
    found = _recorded(s, event)
    refuse_wait(s, found.capture, "CapturedEvent")
    refuse_unsafe(s)
    wait_or_query(s, found.clock)


@serves("cudaEventDestroy")
def destroy_event(s: ProgramSession, event: Word) -> None:
    find(s.unit(Events), event, "event")
    del s.unit(Events)[event]


@serves("cudaEventElapsedTime")
def elapsed_time(s: ProgramSession, out: Word, start: Word, end: Word) -> None:
    first, last = _recorded(s, start), _recorded(s, end)
    require(not (first.capture or last.capture), "an event in a capture has no time", "CapturedEvent")
    if first.time is None or last.time is None or (first.flags | last.flags) & _NO_TIMING:
        raise CallRefused("InvalidResourceHandle", "both events must have been recorded, with timing")
    require(first.device == last.device, "the events belong to different GPUs", "InvalidResourceHandle")
    if s.options.say and s.is_new("times"):
        s.options.say(
            "Event times are estimates. They leave out the host's work, and copies to or from the host."
            if s.options.estimate_for
            else "Event times on the emulator mean nothing: they time the emulator, not a GPU."
        )
    if (first.clock | last.clock) & ~s.unit(Timeline).host and "while" in calling_line(s):
        host_waits(s, first.clock | last.clock)  # it is no wait, but a program may poll it until it succeeds
    s.process.put(out, "f", 1000 * (last.time - first.time))
