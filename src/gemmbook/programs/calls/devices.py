"""The devices and what they say of themselves, and errors."""

from cuda.bindings import runtime

from gemmbook.gpus import H100
from gemmbook.programs.calls.captures import Captures, refuse_unsafe, refuse_wait
from gemmbook.programs.calls.peers import PeerAccess, check_device
from gemmbook.programs.calls.streams import HIGHEST_PRIORITY
from gemmbook.programs.failures import check_flags, require
from gemmbook.programs.properties import PERSISTING_L2_BYTES, facts
from gemmbook.programs.session import ProgramSession, Word, serves
from gemmbook.programs.work import wait_for_device

# By cudaLimit: the stack, printf's buffer, the heap, pending launches, L2's fetch and its persisting part.
_LIMITS = {0: 1024, 1: 8_650_752, 2: 8 << 20, 4: 2048, 5: 64, 6: 9_830_400, 7: H100.max_shared_bytes}
_HIGHEST_LIMITS = {0: 512 << 10, 6: PERSISTING_L2_BYTES}
_SYNC_DEPTH = 3  # a limit that Hopper dropped
_LAST_ATTRIBUTE = 147
_SCHEDULES, _MAP_HOST, _DEVICE_FLAGS = (0, 1, 2, 4), 8, 0xFF


class HostStrings(dict[bytes, int]):
    """The address of each string that a call has returned."""


class DeviceLimits(dict[tuple[int, int], int]):
    """Those that the program has set, by device and limit."""


class DeviceFlags(dict[int, int]):
    """Those of each device."""


def host_string(s: ProgramSession, text: bytes) -> int:
    if text not in s.unit(HostStrings):
        block = s.memory.allocate(len(text) + 1, "pinned")
        block.data[:-1] = list(text)
        del s.memory.live[block.address]  # it is not the program's to free, nor a kernel's to reach
        s.unit(HostStrings)[text] = block.address
    return s.unit(HostStrings)[text]


@serves("cudaSetDevice")
def set_device(s: ProgramSession, device: int) -> None:
    check_device(s, device)
    s.devices[s.call.thread] = device


@serves("cudaGetDevice")
def get_device(s: ProgramSession, out: Word) -> None:
    s.process.put(out, "i", s.device)


@serves("cudaInitDevice")
def start_device(s: ProgramSession, device: int) -> None:
    check_device(s, device)


@serves("cudaGetDeviceProperties")
def check_properties(s: ProgramSession, out: Word, device: int) -> None:
    """The stub fills them in."""
    require(out, "it was given a null pointer for its result")
    check_device(s, device)


@serves("cudaGetDeviceCount")
def count_devices(s: ProgramSession, out: Word) -> None:
    s.process.put(out, "i", s.options.gpu_count)


@serves("cudaChooseDevice")
def choose_device(s: ProgramSession, out: Word, wishes: Word) -> None:
    require(wishes, "its cudaDeviceProp is null")
    s.process.put(out, "i", 0)


@serves("cudaSetDeviceFlags")
def set_flags(s: ProgramSession, flags: int) -> None:
    check_flags(flags, _DEVICE_FLAGS)
    require(flags % _MAP_HOST in _SCHEDULES, "it takes one way of scheduling")
    s.unit(DeviceFlags)[s.device] = flags


@serves("cudaGetDeviceFlags")
def get_flags(s: ProgramSession, out: Word) -> None:
    s.process.put(out, "i", s.unit(DeviceFlags).get(s.device, 0) | _MAP_HOST)


@serves("cudaDriverGetVersion", "cudaRuntimeGetVersion")
def version(s: ProgramSession, out: Word) -> None:
    s.process.put(out, "i", 13000)


@serves("cudaDeviceGetAttribute")
def attribute(s: ProgramSession, out: Word, number: int, device: int) -> None:
    check_device(s, device)
    require(0 < number <= _LAST_ATTRIBUTE, f"a device has no attribute {number}")
    values = {
        int(getattr(runtime.cudaDeviceAttr, f"cudaDevAttr{name}")): value
        for name, value, _ in facts(s.built.card)
    }
    s.process.put(out, "i", values.get(number, 0))


@serves("cudaDeviceGetStreamPriorityRange")
def priority_range(s: ProgramSession, least: Word, greatest: Word) -> None:
    for out, priority in (least, 0), (greatest, HIGHEST_PRIORITY):
        if out:
            s.process.put(out, "i", priority)


def _check_limit(limit: int) -> None:
    require(limit != _SYNC_DEPTH, "an H100 has no limit on the depth of waits", "UnsupportedLimit")
    require(limit in _LIMITS, f"{limit} is not a cudaLimit")


@serves("cudaDeviceSetLimit")
def set_limit(s: ProgramSession, limit: int, value: Word) -> None:
    refuse_unsafe(s)
    _check_limit(limit)
    most = _HIGHEST_LIMITS.get(limit, value)
    require(value <= most, f"that limit is at most {most:,}")
    s.unit(DeviceLimits)[s.device, limit] = value


@serves("cudaDeviceGetLimit")
def get_limit(s: ProgramSession, out: Word, limit: int) -> None:
    _check_limit(limit)
    s.process.put(out, "Q", s.unit(DeviceLimits).get((s.device, limit), _LIMITS[limit]))


@serves("cudaDeviceSynchronize", "cudaThreadSynchronize")
def synchronise(s: ProgramSession) -> None:
    refuse_wait(s, next((each for each in s.unit(Captures) if each.device == s.device), None))
    wait_for_device(s)


@serves("cudaDeviceReset", "cudaThreadExit")
def reset(s: ProgramSession) -> None:
    wait_for_device(s)
    for block in [block for block in s.memory.live.values() if block.frames and block.device == s.device]:
        s.memory.free(block)
    for code in s.modules.values():
        code.variables[s.device].reset()
    for limit in _LIMITS:
        s.unit(DeviceLimits).pop((s.device, limit), None)
    s.unit(PeerAccess).difference_update([pair for pair in s.unit(PeerAccess) if s.device in pair])


@serves("cudaPeekAtLastError")
def peek_at_error(s: ProgramSession) -> int:
    return s.last_errors.get(s.call.thread, 0)


@serves("cudaGetLastError")
def take_error(s: ProgramSession) -> int:
    return s.last_errors.pop(s.call.thread, 0)


@serves("cudaGetErrorString", "cudaGetErrorName")
def describe_error(s: ProgramSession, code: int) -> int:
    try:
        text = getattr(runtime, s.call.name)(runtime.cudaError_t(code))[1]
    except ValueError:
        text = b"unrecognized error code"
    return host_string(s, text)
