"""The parts of `grid-rsh` that two agents on one quiet machine do not exercise."""

import os
import random
import subprocess

import pytest

from gridagent.runner.rsh import hosts, program
from gridconsole.line_protocol import Line
from gridconsole.protocol import Gang, Host
from gridconsole.stream_protocol import Data
from tests.bench import garbled


@pytest.mark.parametrize("seed", range(5))
def test_a_line_delivers_in_order_and_once_whatever_the_relay_does(seed):
    chance, under_way, heard = random.Random(seed), [], ([], [])
    lines = [Line(lambda packet, to=to: under_way.append((to, packet))) for to in (1, 0)]
    messages = [Data(0, 1, b"%d" % number) for number in range(100)]
    messages.insert(50, Data(0, 1, chance.randbytes(300_000)))  # It goes in pieces.
    for line in lines:
        for message in messages:
            line.send(message)
    for second in range(2000):
        for line in lines:
            line.flush(second)
        arrived, under_way[:] = garbled(under_way, chance)
        for to, packet in [*arrived, (0, b"not a packet")]:
            heard[to].extend(filter(None, [lines[to].receive(packet)]))
    assert heard == (messages, messages)
    assert not under_way and [line.repeat_at for line in lines] == [None, None]


def test_another_node_with_this_machines_name_has_an_alias():
    machine = os.uname().nodename
    both = [Host("other", 1), Host(machine, 1)]
    assert hosts.names_for_mpi(Gang(both, 0)) == ["other", f"{machine}-node-1"]
    assert hosts.names_for_mpi(Gang(both, 1)) == ["other", machine]


@pytest.mark.parametrize("arguments", [[], ["n1"], ["-l", "root", "n1", "true"]])
def test_a_wrong_command_line_gets_the_usage(tmp_path, arguments):
    program.install(tmp_path)
    done = subprocess.run([tmp_path / program.NAME, *arguments], capture_output=True, text=True, env={})
    assert done.returncode == 255 and "Usage: grid-rsh [-n] NODE COMMAND" in done.stderr
