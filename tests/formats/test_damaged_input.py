"""However sound input is damaged, each parser reads it or refuses it in its own words, and raises nothing else."""

import gzip
import io
import json
import os
import random
import re
from pathlib import Path

import pytest

from gridconsole import classad
from gridconsole.formats import archives, hostlists, indices, quantities, repacking, resources, variables, waits
from gridconsole.formats.accounting.records import Record, UnreadableLog
from gridconsole.formats.accounting.writing import csv_lines
from gridconsole.formats.jobfiles import detect
from gridconsole.formats.jobfiles.reading import JobFileError
from gridconsole.policy import files
from gridconsole.pools import selection
from gridconsole.ui.refusals import Refusal
from tests.formats.accounting import test_others as others
from tests.formats.accounting.logs import entries
from tests.formats.accounting.test_sacct import LOG as SACCT
from tests.formats.jobfiles.submit_files import around
from tests.storage.conftest import tar_of

TRIES = 100 * int(os.environ.get("GRIDCONSOLE_TESTS_EXAMPLES", 3))
CASES = Path(__file__).parent / "jobfiles" / "cases"
SPLINTERS = (
    *(b"", b"0", b"-1", b"1e999", b"nan", b"inf", b"9" * 20, b"9" * 5000, b"true", b"null", b"[]", b"{}", b'""', b"$("),
    *(b"\0", b"\xff", b"\\ud800", "²".encode(), "٣".encode(), "İ".encode(), b"(" * 2000, b"[" * 2000),
    *(bytes([each]) for each in b"\n\r\t \"'\\()[]{}=:;,.|-+*/%$#@"),
)
EXPRESSIONS = (
    'TARGET.OpSys == "LINUX" && Memory >= 4 * 1024 && (GPUs ?: 0) > 0 ? {1, 2.5}[1] : [a = 1; b = a << 2].b',
    'strcat(substr("abc", 1, 2), string(pow(2, 3) % 5), formatTime(10, "%Y"), interval(90), int("7"), round(1.5))',
    'regexps("(a+)b{1,2}", "aab", "\\\\1", "i") + sum(split("1 2")) + quantize(3, {2, 4}) + eval("1 / 2")',
)
DAG = (
    'JOB a job.sub DIR .\nJOB b job.sub\nVARS b x="1"\nPARENT a CHILD b\nRETRY b 3 UNLESS-EXIT 2\nPRIORITY a 5\n'
    "CATEGORY a c\nMAXJOBS c 2\nJOB c {\nexecutable = /bin/true\nqueue 2\n}\n"
)
WORKFLOW = (
    'name = "flow"\n[defaults]\ncpus = 2\n[steps.a]\ncommand = ["run", "1"]\nmemory = "1G"\nenv = { A = "1" }\n'
    '[steps.b]\nscript = "true"\nafter = ["a"]\narray = "1-4"\ntime = "5m"\n[steps.c]\nfile = "job.sub"\n'
)
SWF = "; Version: 2\n; UnixStartTime: 1700000000\n; MaxProcs: 8\n1 0 5 60 2 -1 -1 2 100 -1 1 3 1 -1 1 -1 -1 -1\n"
CSV = "".join(
    csv_lines([Record("1", submitted=others.T + 0.5, cpus=2, run_s=9.5, name='a,"b"'), Record("2", ended=1e9)])
)
TAR = tar_of({"a/b": b"1", "link": {"type": b"2", "linkname": "a/b"}, "é" * 80: b"2"}).rstrip(b"\0") + bytes(1535)


def damaged(data, chance):
    pieces = re.findall(rb"[\w.]+|\0+|.", data, re.DOTALL)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(pieces) + 1)
        pieces[at : at + chance.choice((0, 1, 1, 1, 4))] = [
            chance.choice(chance.choice((SPLINTERS, SPLINTERS, pieces)))
        ]
    return b"".join(pieces)


def of_text(parse):
    return lambda data: parse(data.decode(errors="replace"))


def job_file(data):
    return detect.read(data, around({"job.sub": "executable = /bin/true\nqueue"}, file_name="given"))


def cases(start):
    return [path.read_bytes() for path in sorted(CASES.glob(f"{start}*")) if not re.search("bad|json", path.name)]


PARSERS = {
    "ClassAds": (of_text(lambda text: classad.parse(text).evaluate({})), classad.ExpressionError, EXPRESSIONS),
    "submit files": (job_file, JobFileError, cases("c")),
    "Slurm scripts": (job_file, JobFileError, cases("s")),
    "PBS scripts": (job_file, JobFileError, cases("p")),
    "DAGs": (job_file, JobFileError, [DAG]),
    "workflow files": (job_file, JobFileError, [WORKFLOW]),
    "sacct logs": (entries, UnreadableLog, [SACCT, gzip.compress(SACCT.encode(), mtime=0)]),
    "HTCondor logs": (entries, UnreadableLog, [others.long(others.AD), json.dumps(others.ADS, indent=1)]),
    "PBS logs": (entries, UnreadableLog, [others.pbs(f"Q;1.s;{others.QUEUED}", f"E;1.s;{others.RAN} Exit_status=0")]),
    "SWF traces": (entries, UnreadableLog, [SWF]),
    "exported CSV": (entries, UnreadableLog, [CSV]),
    "policy files": (
        files.from_upload,
        Refusal,
        [(Path(files.__file__).parent / "examples/santos-dumont.toml").read_bytes()],
    ),
    "archives": (lambda data: repacking.repack(io.BytesIO(data), io.BytesIO()), archives.ArchiveError, [TAR]),
    "sizes": (of_text(quantities.parse_size_mb), ValueError, ["1.5 GiB"]),
    "durations": (of_text(quantities.parse_duration_s), ValueError, ["1-12:00:00", "1h 30m"]),
    "indices": (of_text(indices.parse_indices), ValueError, ["0-15:4,30-39,33"]),
    "Slurm's host lists": (of_text(hostlists.parse_hosts), ValueError, ["gpu[01-16,20]x[1-2],login"]),
    "host ranges": (of_text(selection.expand), Refusal, ["gpu[01-16,20]x[1-2],login"]),
    "waits": (of_text(waits.parse_waits), ValueError, ["12, 13"]),
    "variables": (of_text(variables.parse_variables), ValueError, ['A=1\nB="two\\nlines"']),
    "counted resources": (of_text(resources.parse_resources), ValueError, ["matlab=2, ansys=1"]),
}


@pytest.mark.parametrize("kind", PARSERS)
def test_damaged_input_is_read_or_refused(kind):
    (parse, refusal, samples), chance, refused = PARSERS[kind], random.Random(kind), 0
    samples = [each.encode() if isinstance(each, str) else each for each in samples]
    for sample in samples:
        parse(sample)
    for _ in range(TRIES):
        data = damaged(chance.choice(samples), chance)
        try:
            parse(data)
        except refusal as error:
            refused += 1
            assert str(error) and not re.search("invalid literal for|Exceeds the limit", str(error)), repr(data)[:2000]
    assert refused < TRIES
