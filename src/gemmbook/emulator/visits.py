"""Checks that a block outlives every access to its shared memory from the rest of its cluster."""

import numpy as np

from gemmbook.emulator.access import MemoryAccess
from gemmbook.emulator.batch import Batch
from gemmbook.emulator.ordering import Agent, Index
from gemmbook.emulator.static import StaticInstruction


class Visits:
    """For each block and each agent, the agent's last write and last load there from outside it."""

    def __init__(self, m: Batch) -> None:
        self.m = m
        self._instructions: dict[int, StaticInstruction] = {}
        self._last = np.zeros((2, m.blocks if m.cluster_size > 1 else 0, m.ordering.agents, 3), np.int32)

    def note(
        self, hosts: Index, blocks: Index, threads: Index, agent: int | None = None, *, loads: bool = False
    ) -> None:
        """These threads reach into the blocks `hosts`: themselves, or through a background `agent`."""
        m = self.m
        if m.cluster_size == 1:
            return
        agents = m.ordering.agent(Agent.THREAD, blocks, threads) if agent is None else agent
        table = np.column_stack(np.broadcast_arrays(hosts, agents, m.ordering.now, blocks, threads))
        table = table[table[:, 0] != table[:, 3]]
        self._last[int(loads), table[:, 0], table[:, 1]] = table[:, 2:]
        self._instructions[m.ordering.tick()] = m.instruction

    def note_access(self, access: MemoryAccess, *, loads: bool = False) -> None:
        """If the bytes are in another block, that block must not exit before the access is over."""
        if access.rank is not None:
            blocks, threads = self.m.lanes(access.mask)
            self.note(blocks - self.m.ranks[blocks] + access.rank, blocks, threads, loads=loads)

    def check(self) -> None:
        """Once all have exited: some thread of each block must have known each visit to be over."""
        m, times = self.m, self._last[..., 0]
        if not times.any() or "race" in m.launch.ignore:
            return
        # At a relaxed barrier a load has had its answer, but a write may still be in flight.
        known, met = m.ordering.known_to_blocks(), m.ordering.met.max(axis=1, keepdims=True)
        late = np.argwhere((times > 0) & (times >= np.stack([known, np.maximum(known, met)])))
        if len(late):
            kind, host, agent = late[0]
            time, block, thread = self._last[kind, host, agent].tolist()
            mistake = "no cluster barrier at the end of the kernel."
            if time < met[host, 0]:
                mistake += " A relaxed one does not wait for writes and arrivals to land."
            m.instruction = self._instructions[time]
            raise m.fault(
                "race",
                f"It uses the shared memory of block {m.position((host, 0))[0]}, which may have exited "
                f"by then.\nLikely mistake: {mistake}",
                (block, thread),
            )
