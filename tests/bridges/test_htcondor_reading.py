"""What the bridge makes of HTCondor's ads."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridagent.bridges.htcondor import jobs, nodes
from gridagent.bridges.htcondor.ads import RealAd
from gridagent.bridges.htcondor.analysis import Pool
from gridagent.bridges.htcondor.queue import Queue
from gridconsole import bridge_protocol as wire
from gridconsole import classad
from tests.bridges.front_end import as_received

SLOT = {"Name": '"slot1@a"', "Machine": '"a"', "State": '"Unclaimed"', "PartitionableSlot": "true", "Start": "true"}
SLOT |= {"Cpus": 4, "TotalSlotCpus": 4, "Memory": 1000, "TotalSlotMemory": 1000}
SLOT |= {"Requirements": "START && WithinResourceLimits", "WithinResourceLimits": "TARGET.RequestCpus <= MY.Cpus"}
JOB = {"ClusterId": 5, "ProcId": 0, "JobStatus": 1, "Owner": '"ali"', "QDate": 1700000000, "Cmd": '"/bin/run"'}
JOB |= {"RequestCpus": 1, "Requirements": "TARGET.Cpus >= RequestCpus", "JobUniverse": 5, "Iwd": '"/w"'}
RAN = {"JobCurrentStartDate": 1700000010, "RemoteHost": '"slot1_1@a"', "CompletionDate": 1700000070}


def text_of(attributes):
    return f"[ {'; '.join(f'{name} = {value}' for name, value in attributes.items())} ]"


def slot(**attributes):
    return RealAd(text_of(SLOT | attributes))


def listing(*procs, slots=()):
    pool = Pool(nodes.by_machine(slots), frozenset())
    return Queue("schedd").listing([text_of(JOB | each) for each in procs], lambda names: pool)


def why(*slots, **job):
    found = listing(job, slots=slots)
    return as_received(found.diagnoses[found.jobs["5"].facts.why], wire.Diagnosis)


@given(st.text("a;=[]\"'\\\n |\N{GRINNING FACE}"))
def test_no_string_is_taken_for_another_attribute(text):
    ad = RealAd(text_of({"A": classad.literal(f"{text}; Owner = 1"), "Inner": '[ Owner = "]"; B = 2 ]', "Z": 3}))
    assert (list(ad), ad.value("a"), ad.value("z")) == (["a", "inner", "z"], f"{text}; Owner = 1", 3)


def test_each_core_is_counted_once():
    whole = slot(Cpus=1, GPUs=1, TotalSlotGPUs=2, AssignedGPUs='"GPU-1,GPU-2"')
    carved = slot(Name='"slot1_1@a"', PartitionableSlot="false", DynamicSlot="true", Cpus=3, State='"Claimed"')
    machines = nodes.by_machine([whole, carved, slot(BackfillSlot="true")])
    node = as_received(nodes.node_of("a", machines["a"]), wire.NodeFacts)
    assert (node.cpus, node.used, [each.uuid for each in node.gpus]) == (4, (3, 0, 1), ["GPU-1", "GPU-2"])
    assert [each.kind for each in node.slots] == ["partitionable", "dynamic"]


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"State": '"Drained"'}, (True, True, "")),
        ({"State": '"Owner"'}, (True, False, "kept for its owner")),
        ({"Absent": "true"}, (False, False, "")),
    ],
)
def test_a_machine_that_takes_no_work_says_why(attributes, expected):
    node = nodes.node_of("a", [slot(**attributes)])
    assert (node.online, node.draining, node.unavailable) == expected


def test_a_cluster_is_one_job_with_the_procs_that_its_factory_has_yet_to_make():
    factory = {"ProcId": -1, "JobMaterializeNextProcId": 3, "TotalSubmitProcs": 5000, "JobMaterializeLimit": 3}
    found = listing(RAN | {"JobStatus": 2}, {"ProcId": 1}, {"ProcId": 2, "JobStatus": 5, "HoldReason": '"No"'}, factory)
    job = as_received(found.jobs["5"], wire.JobNews)
    assert [(it.indices, it.state) for it in job.tasks] == [("0", "running"), ("1,3-4999", "queued"), ("2", "held")]
    assert (job.facts.name, job.facts.max_running, job.tasks[0].run.places[0].node) == ("run", 3, "a")


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"JobStatus": 4, "ExitCode": 0}, ("completed", 0)),
        ({"JobStatus": 4, "ExitCode": 3}, ("failed", 3)),
        ({"JobStatus": 4, "ExitBySignal": "true", "ExitSignal": 9}, ("failed", 137)),
        ({"JobStatus": 3}, ("cancelled", None)),
        ({"JobStatus": 3, "LastHoldReasonCode": 47}, ("failed", None)),
    ],
)
def test_history_says_how_a_job_ended(attributes, expected):
    found = jobs.history_of([RealAd(text_of(JOB | RAN | attributes))], "schedd")
    (task,) = found.jobs["5"].tasks
    assert ((task.state, task.run.exit_code), len(found.records)) == (expected, 1)


@pytest.mark.parametrize("value", ["-1", "1e300", "99999999999999999999", '"text"', "{1}", "Loop", "1/0", "1e15"])
@pytest.mark.parametrize("status", [1, 2, 4])
def test_whatever_a_user_puts_in_an_ad_the_console_takes_it(value, status):
    names = ["RequestCpus", "RequestMemory", "MaxHosts", "JobBatchName", "Requirements", "Out", "MemoryUsage", "Loop"]
    names += ["RemoteUserCpu", "AllowedExecuteDuration", "CompletionDate", "JobCurrentStartDate"]
    for name in names:
        found = listing(RAN | {"JobStatus": status, name: value}, slots=[slot()])
        report = wire.Report("s", 1, "q", jobs=list(found.jobs.values()), diagnoses=list(found.diagnoses.items()))
        assert len(as_received(report, wire.Report).jobs) == 1


def test_the_clause_that_no_slot_meets_is_named_only_to_those_who_may_see_it():
    found = why(slot(), slot(Machine='"b"'), Requirements="TARGET.Cpus >= 1 && TARGET.Memory > 5000")
    assert (found.needs_action, found.public_summary) == (True, "No slot would take it, even when idle.")
    assert "TARGET.Memory > 5000, which rules out 2 of 2 nodes" in found.summary
    assert [(each.kind, each.lasting, each.nodes) for each in found.findings] == [("requirements", True, ("a", "b"))]


@pytest.mark.parametrize(
    ("attributes", "kind", "is_lasting"),
    [
        ({"Cpus": 0}, "busy", False),
        ({"Start": 'TARGET.Owner == "bob"'}, "start", True),
        ({"Start": "KeyboardIdle > 900", "KeyboardIdle": 5}, "start", False),
        ({"Draining": "true"}, "node", False),
    ],
)
def test_what_will_pass_is_told_from_what_will_not(attributes, kind, is_lasting):
    found = why(slot(**attributes))
    assert ([(it.kind, it.lasting) for it in found.findings], found.needs_action) == ([(kind, is_lasting)], is_lasting)


def test_jobs_that_a_slot_tells_apart_get_their_own_diagnoses():
    found = listing({}, {"ClusterId": 6, "Owner": '"bob"'}, slots=[slot(Start='TARGET.Owner == "bob"')])
    assert [found.diagnoses[each.facts.why].needs_action for each in found.jobs.values()] == [True, False]
