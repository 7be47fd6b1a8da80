"""Asks a real condor_dag_checker about each DAG in `dag_checker_answers.jsonl`, and writes down what it says.

python -m tests.formats.jobfiles.record_dag_checker PATH/TO/condor_dag_checker
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ANSWERS = Path(__file__).with_name("dag_checker_answers.jsonl")
FILES = {
    "n.sub": "executable = /bin/true\nqueue\n",
    "d/n.sub": "executable = /bin/true\nqueue\n",
    "more": "JOB M n.sub\n",
}
START = "JOB A n.sub\nJOB B n.sub\nJOB C n.sub\n"


def ask(program, text, folder):
    (folder / "flow.dag").write_text(f"{START}{text}\n")
    command = [program, "-json", "-NoJoinNodes", "flow.dag"]
    result = subprocess.run(
        command, cwd=folder, env={"CONDOR_CONFIG": os.devnull}, capture_output=True, check=False, timeout=20
    )
    if result.returncode:
        return {"refused": True}
    (facts,) = json.loads(result.stdout)
    return {"nodes": facts["NumNodes"], "arcs": facts.get("NumArcs", 0), "height": facts["GraphHeight"]}


def main(program):
    texts = [json.loads(line)["text"] for line in ANSWERS.read_text().splitlines()]
    with tempfile.TemporaryDirectory() as name:
        for path, content in FILES.items():
            (file := Path(name, path)).parent.mkdir(exist_ok=True)
            file.write_text(content)
        answers = [{"text": text, **ask(program, text, Path(name))} for text in texts]
    ANSWERS.write_text("".join(json.dumps(each) + "\n" for each in answers))


if __name__ == "__main__":
    main(sys.argv[1])
