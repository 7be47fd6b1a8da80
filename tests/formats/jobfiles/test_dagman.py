import pytest

from gridconsole.formats.jobfiles import detect
from gridconsole.formats.jobfiles.reading import JobFileError
from gridconsole.formats.jobfiles.summary import in_words
from tests.formats.jobfiles.submit_files import read_dag, warnings_of

FILES = {"n.sub": "executable = /bin/echo\narguments = \"$(JOB) '$(x)'\"\nqueue\n"}
TWO = "JOB A n.sub\nJOB B n.sub\n"


def waits(reading):
    return {step.name: [each["step"] for each in step.after] for step in reading.steps}


def jobs(reading):
    return {step.name: step.job for step in reading.steps}


@pytest.mark.parametrize(
    ("text", "is_dag"),
    [
        ("# tides\n\nJob A a.sub\n", True),
        ("CONFIG dag.config\nRETRY ALL_NODES 2\nJOB A a.sub", True),
        ("SUBMIT-DESCRIPTION d {\nexecutable = a\nqueue\n}\nJOB A d", True),
        ("SPLICE S other.dag", True),
        ("node server.js serve\n", False),
        ("script out.txt\nls\n", False),
        ("env A=1 ./run\njob = 3\n", False),
    ],
)
def test_it_is_told_by_its_content(text, is_dag):
    assert (detect.format_of(text) == "dagman") is is_dag


def test_a_diamond_in_any_order_and_letter_case():
    text = "parent B C child D\nJob D n.sub\n" + TWO + "JOB C n.sub\nPARENT A \\\n CHILD B C\nPARENT A CHILD B"
    reading = read_dag(text, FILES)
    assert list(waits(reading).items()) == [("A", []), ("B", ["A"]), ("C", ["A"]), ("D", ["B", "C"])]
    assert (reading.format, reading.name, reading.warnings) == ("dagman", "flow.dag", [])


def test_vars_retry_and_priority_reach_their_nodes():
    text = TWO + 'VARS ALL_NODES x="all"\nVars B x = "a \\"\\"b\\"\\" \\\\ $(JOB)" +Tag="1"\nRETRY B 3\nPRIORITY A -4'
    a, b = jobs(read_dag(text, FILES)).values()
    assert (a["command"][1:], a["priority"], a.get("retries")) == (["A", "all"], -4, None)
    assert (b["command"][1:], b["retries"], b["attributes"]) == (["B", 'a "b" \\ B'], 3, {"Tag": "1"})


def test_the_submit_file_overrides_vars_unless_they_are_appended():
    reading = read_dag(TWO + 'VARS A x="mine"\nVARS B APPEND x="mine"', {"n.sub": "x = its\n" + FILES["n.sub"]})
    assert [job["command"][2] for job in jobs(reading).values()] == ["its", "mine"]
    assert warnings_of(reading) == ["line 3: x is ignored: the submit file sets it too. Use VARS APPEND"]


def test_each_retry_of_a_node_has_all_of_its_jobs_own():
    reading = read_dag("JOB A n.sub\nRETRY A 2", {"n.sub": "max_retries = 1\n" + FILES["n.sub"]})
    assert jobs(reading)["A"]["retries"] == 5


def test_descriptions_may_be_in_the_file():
    text = """
        SUBMIT-DESCRIPTION shared {
            executable = /bin/echo
            arguments = $(JOB)
        }
        JOB A shared
        JOB B {
            executable = /bin/ls
            queue 2
        } DIR d
        JOB C @=end
            executable = /bin/true
        @end
    """
    a, b, c = jobs(read_dag(text)).values()
    assert (a["command"], b["task_count"], b["cwd"], c["command"]) == (
        ["/bin/echo", "A"],
        2,
        "/data/ada/d",
        ["/bin/true"],
    )


def test_dir_is_where_the_node_is_submitted_from():
    files = {"d/n.sub": "executable = run\narguments = $(f)\nqueue f matching *.in", "d/a.in": "", "b.in": ""}
    job = jobs(read_dag("JOB A n.sub DIR d", files))["A"]
    assert (job["command"], job["cwd"], job["inputs"][0]["source"]) == (
        ["./run", "a.in"],
        "/data/ada/d",
        "/data/ada/d/run",
    )


def test_done_nodes_are_left_out_and_noop_nodes_keep_the_order():
    text = "JOB A gone.sub DONE\nJOB B gone.sub NOOP\nINCLUDE more\nDONE D\nPARENT A CHILD B\nPARENT B D CHILD C"
    reading = read_dag(text, FILES | {"more": "JOB C n.sub\nJOB D n.sub"})
    assert waits(reading) == {"B": [], "C": ["B"]} and jobs(reading)["B"]["command"] == ["true"]


def test_a_child_waits_for_every_part_of_its_parent():
    files = FILES | {"wide.sub": "executable = /bin/true\nrequest_cpus = $(n)\nqueue n in (1 2)"}
    reading = read_dag("JOB A wide.sub\nJOB B n.sub\nPARENT A CHILD B", files)
    assert waits(reading) == {"A": [], "A (2)": [], "B": ["A", "A (2)"]} and reading.steps[1].part_of == "A"


def test_a_childs_input_need_not_exist_yet():
    files = {"n.sub": "executable = /bin/cat\ntransfer_input_files = here, later\nqueue", "here": ""}
    reading = read_dag(TWO + "PARENT A CHILD B", files)
    assert [[each["path"] for each in job["inputs"]] for job in jobs(reading).values()] == [["here", "later"], ["here"]]
    assert [each["path"] for each in jobs(reading)["B"]["takes"]] == ["here", "later"] and not reading.warnings


@pytest.mark.parametrize(
    ("makes", "takes", "is_sent"),
    [
        ("transfer_output_files = d/f", "f", False),
        ("transfer_output_files = d/f", "d/f", True),
        ("transfer_output_files = d", "d/f", False),
        ('transfer_output_remaps = "x = d/f"', "d", True),  # For the rest of what is in it.
        ('transfer_output_remaps = "x = d/f"', "d/f", False),
        ("initialdir = d\noutput = f", "d/f", False),
        ("output = r1.$(Process)", "r1.0", False),
        ("output = r2.$(Process)", "r1.0", True),
        ("transfer_output_files = d/", "f", True),
    ],
)
def test_what_an_ancestor_remakes_is_not_sent(makes, takes, is_sent):
    files = dict.fromkeys(["f", "d/f", "r1.0"], "")
    files |= {"a": f"shell = :\n{makes}\nqueue", "c": f"shell = :\ntransfer_input_files = {takes}\nqueue"}
    text = "JOB A a\nJOB B b NOOP\nJOB C c\nJOB X x NOOP\nJOB Y c\n"
    made = jobs(read_dag(text + "PARENT A CHILD B\nPARENT B CHILD C\nPARENT X CHILD Y", files))
    assert bool(made["C"].get("inputs")) is is_sent and made["Y"]["inputs"]


def test_only_an_output_that_a_descendant_takes_is_kept():
    files = {"n": "shell = cat\ninput = A.out\noutput = $(JOB).out\nqueue", "A.out": ""}
    made = jobs(read_dag("JOB A n\nJOB B n\nJOB C n\nPARENT A CHILD B\nPARENT B CHILD C", files))
    assert [name for name, job in made.items() if job.get("keep_stdout")] == ["A"]


def test_with_no_folder_to_run_in_nothing_passes_to_a_node_in_a_folder():
    folder = "sub/"
    files = {"a": "shell = :\noutput = $(o)\nqueue", "b": "shell = cat\ninput = f\nqueue", "f": "old"}
    files = {folder + name: text for name, text in files.items()}
    where = f"DIR {folder}"
    text = f"JOB A a {where}\nJOB B b {where}\nPARENT A CHILD B\n"
    reading = read_dag(text, files, folder="")
    assert jobs(reading)["B"]["inputs"] == [{"source": f"{folder}f", "path": "f"}]
    assert "line 2: input: with no folder to run in, nothing that a parent makes" in warnings_of(reading)[0]
    with pytest.raises(JobFileError, match=f"line 2: input: node A makes {folder}f, which can pass only through"):
        read_dag(text + 'VARS A o="f"', files, folder="")


def test_a_childs_command_is_shown_as_its_file_gave_it():
    reading = read_dag(TWO + "PARENT A CHILD B", {"n.sub": "executable = run\narguments = -- x\nqueue", "run": ""})
    assert [in_words(step).first_tasks[0].command for step in reading.steps] == ["./run -- x"] * 2


def test_all_nodes_agree_on_the_id_of_the_run():
    reading = read_dag(TWO + 'VARS ALL_NODES x="$(DAGManJobId)"', FILES)
    (run_id,) = {job["command"][2] for job in jobs(reading).values()}
    assert run_id.isdecimal()


def test_the_retry_number_may_name_only_the_output_files():
    text = "JOB A n.sub\nRETRY A 1\n"
    assert "line 1: $(RETRY) is always 0" in warnings_of(read_dag(text + 'VARS A output="o.$(RETRY)"', FILES))[0]
    with pytest.raises(JobFileError, match=r"^line 1: \$\(RETRY\) cannot change"):
        read_dag(text + 'VARS A x="$INT(RETRY)"', FILES)


@pytest.mark.parametrize(
    "line",
    [
        *("CATEGORY A big", "MAXJOBS big 2", "DOT g.dot", "NODE_STATUS_FILE s", "JOBSTATE_LOG s", "SAVE_POINT_FILE A"),
        *("CONFIG c", "SET_JOB_ATTR a = 1", "ENV GET PATH", "RETRY A 2 UNLESS-EXIT 3", 'VARS A spare="1"'),
    ],
)
def test_what_is_ignored_is_a_warning_with_its_line(line):
    (warning,) = warnings_of(read_dag(TWO + line, FILES))
    assert warning.startswith("line 3: ") and "is ignored" in warning


def test_rescue_files_are_a_warning():
    assert "run again" in warnings_of(read_dag(TWO, FILES | {"flow.dag.rescue001": "DONE A"}))[0]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("SCRIPT POST A check.sh", "a node of its own"),
        ("PRE_SKIP A 1", "PRE_SKIP"),
        ("SUBDAG EXTERNAL S s.dag", "not nested"),
        ("SPLICE S s.dag", "not nested"),
        ("FINAL F n.sub", "workflow file"),
        ("SERVICE S n.sub", "no such nodes"),
        ("ABORT-DAG-ON A 3", "cannot stop the others"),
        ("REJECT", "not to be run"),
        ("JBO C n.sub", "no such command"),
        ("JOB A n.sub", "already named A"),
        ("JOB C", "JOB NAME FILE"),
        ("JOB C n.sub SOON", "'SOON'"),
        ("JOB C gone.sub", "cannot read 'gone.sub'"),
        ("JOB C {", "never closed"),
        ("PARENT A CHILD b", "no node is named 'b'"),
        ("PARENT A B", "CHILD"),
        ('VARS A x="1', "double quotes"),
        ("RETRY A many", "whole number"),
        ("RETRY", "no node"),
    ],
)
def test_what_cannot_be_run_as_asked_is_refused_with_its_line(line, words):
    with pytest.raises(JobFileError, match=r"^line 3: ") as refusal:
        read_dag(TWO + line, FILES)
    assert words in str(refusal.value)


def test_trouble_in_a_submit_file_names_the_file_and_the_node():
    with pytest.raises(JobFileError, match=r"^n\.sub, line 2: arguments: .*quote.*\(node B\)$"):
        read_dag(TWO + 'VARS B x="it\'s"', FILES)


def test_a_cycle_is_refused_by_name():
    with pytest.raises(JobFileError, match="A → B → A"):
        read_dag(TWO + "PARENT A CHILD B\nPARENT B CHILD A", FILES)


def test_too_many_edges_are_refused_before_they_are_made():
    names = [f"n{number}" for number in range(1000)]
    text = (
        "".join(f"JOB {name} n.sub\n" for name in names)
        + f"PARENT {' '.join(names[:500])} CHILD {' '.join(names[500:])}"
    )
    with pytest.raises(JobFileError, match=r"^line 1001: .*200,000 dependencies"):
        read_dag(text, FILES)


def test_a_file_that_includes_itself_is_refused():
    with pytest.raises(JobFileError, match="nested at most 10"):
        read_dag("INCLUDE more", {"more": "INCLUDE more"})
