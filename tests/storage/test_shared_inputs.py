"""The uploads that calls name."""

import io

from gridconsole.workers import services


def test_only_a_node_with_one_of_the_jobs_workers_may_fetch_what_was_shared_with_it(alice, client, bench, node, join):
    node.agent.facts.can_stream = True
    node.agent.heartbeat()
    job_id, idle = alice.submit(workers={}), join("n2")
    bench.settle()
    digest = client.upload(io.BytesIO(b"rates"), name="table").digest

    def statuses(each):
        return [each.http.get(f"/agent/{path}/{digest}").status_code for path in (f"shared/{job_id}", "blobs")]

    assert statuses(node) == [404, 404]
    client.share(job_id, [digest])
    assert (statuses(node), statuses(idle)) == ([200, 200], [404, 404])


def test_their_number_is_limited(alice, client, monkeypatch):
    monkeypatch.setattr(services, "MAX_SHARED", 1)
    job_id = alice.submit(workers={})
    first, second = (client.upload(io.BytesIO(data), name="table").digest for data in (b"a", b"b"))
    answers = [alice.rest("POST", f"/jobs/{job_id}/shared", {"shared": [each]}) for each in (first, first, second)]
    assert [each.status_code for each in answers] == [204, 204, 422]
