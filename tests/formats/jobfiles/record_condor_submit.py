"""Asks a real condor_submit about each file in `condor_submit_answers.jsonl`, and writes down what it says.

    python -m tests.formats.jobfiles.record_condor_submit PATH/TO/condor_submit

To add a case, add a line with only its `text`. HTCondor takes no job from root, so run this as another user.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ANSWERS = Path(__file__).with_name("condor_submit_answers.jsonl")
FOLDER = "/data/ada"  # Stands for the folder that it was asked in.
VARIABLES = {"SITE": "north", "SITE_ID": "7", "OTHER": "two words"}
FILES = {
    "run.sh": "#!/bin/sh\n",
    "a.dat": "a\n",
    "b.dat": "b\n",
    "d/c.dat": "c\n",
    "d/e/f.dat": "f\n",
    "rows.txt": "ambel 4 deep\n  corrin,11\ntarnow\n",
    "gaps.txt": "ambel\n\ntarnow\n",
    "noted.txt": "# rivers\nambel\n",
    "common.inc": "request_cpus = 3\nshade = $(colour:grey)\n",
    "queue.inc": "queue 2\n",
    "self.inc": "include : self.inc\n",
}
_KEPT = re.compile(
    "ClusterId|ProcId|Cmd|Args|Arguments|Environment|Iwd|In|Out|Err|Request(Cpus|Memory|Disk|GPUs)|Transfer(Input|Output)"
    "|JobPrio|JobMaxRetries|JobBatchName|AcctGroup|AllowedExecuteDuration|Periodic(Hold|Release|Remove)|X_.*"
)


def in_full(text):
    """Most cases leave out the plain executable and the plain queue statement."""
    start = "" if re.search(r"(?im)^\s*(executable|shell)", text) else "executable = /bin/echo\n"
    return start + text + ("\n" if re.search(r"(?im)^\s*queue|queue\.inc", text) else "\nqueue\n")


def ask(program, text, folder):
    (folder / "job.sub").write_text(in_full(text))
    result = subprocess.run(
        [program, "-dry-run", "-", "job.sub"],
        cwd=folder,
        env={"CONDOR_CONFIG": os.devnull, **VARIABLES},
        capture_output=True,
        text=True,
        check=False,
        timeout=20,  # It never answers for macros that need each other.
    )
    if result.returncode:
        return {"refused": " ".join(result.stderr.replace(str(folder), FOLDER).split())[:120]}
    tasks, cluster = [], {}
    # Each task's ad has only what differs from the first of its cluster.
    for ad in result.stdout.replace(str(folder), FOLDER).split("\n.\n"):
        pairs = (line.partition("=") for line in ad.splitlines())
        own = {name: value for name, _, value in pairs if _KEPT.fullmatch(name)}
        cluster = own if "ClusterId" in own else cluster
        if "ProcId" in own:
            tasks.append(cluster | own)
    return {"tasks": [{name: value for name, value in task.items() if not _is_default(value)} for task in tasks]}


def _is_default(value):
    """128 is the memory that HTCondor gives a job that asks for none."""
    return value in ('""', '"/dev/null"', "undefined", "false", "128") or "TransferInputSizeMB" in value


def main(program):
    texts = [json.loads(line)["text"] for line in ANSWERS.read_text().splitlines()]
    with tempfile.TemporaryDirectory() as name:
        for path, content in FILES.items():
            (file := Path(name, path)).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(content)
        answers = [{"text": text, **ask(program, text, Path(name).resolve())} for text in texts]
    ANSWERS.write_text("".join(json.dumps(each, sort_keys=False) + "\n" for each in answers))


if __name__ == "__main__":
    main(sys.argv[1])
