"""Telling job files from each other, and from what people type as a command."""

import pytest

from gridconsole.formats.jobfiles.detect import format_of

CONDOR = "executable = run\nqueue\n"


@pytest.mark.parametrize(
    "text",
    [
        "node server.js --port 80",
        "node a.js in\nnode b.js out\n",
        "service nginx status",
        "python train.py",
        "shell=/bin/zsh\nqueue=long\n./submit $queue\n",
        "executable=./solver\n$executable --fast\n",
        "echo '#SBATCH -c 2' > next.sh",
        "script -c ./solver log.txt",
        "[[ -f step ]] && ./step",
        "#!/usr/bin/env python\nqueue = []\nexecutable = 'x'\n",
        f"#!/bin/sh\ncat <<END | condor_submit\n{CONDOR}END\n",
    ],
)
def test_a_script_is_not_taken_for_a_job_file(text):
    assert format_of(text) == "script"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (f"#!/usr/bin/env condor_submit\n{CONDOR}", "htcondor"),
        (f"#SBATCH -c 2\n{CONDOR}", "htcondor"),
        ("Executable = run\n", "htcondor"),
        ("#SBATCH -c 2\nnode server.js --port 80\n", "slurm"),
        ("#PBS -N x\nqueue=long\nexecutable=./run\n$executable\n", "pbs"),
        ("#!/bin/sh\n#PBS -N x\n#SBATCH -J x\n", "pbs"),
        ("# two steps\njob a a.sub\n", "dagman"),
        ("SERVICE a a.sub\n", "dagman"),
        ("parent a child b\njob a a.sub\njob b b.sub\n", "dagman"),
    ],
)
def test_a_job_file_is_told_by_its_content(text, kind):
    assert format_of(text) == kind
