"""A pool of one test's own, whose agents reach the console through a `Valve`."""

import contextlib
import io
import signal

from tests.e2e.valve import Valve
from tests.rig import until


class Outpost(contextlib.ExitStack):
    def __init__(self, console, name):
        super().__init__()
        self._console, self.client = console, console.admin
        self.pool = self.client.add_pool(name).name
        self.valve = self.enter_context(Valve(console.port))
        self.agents = {}
        self.callback(self._stop)

    def _stop(self):
        self.valve.cut()
        self.client.act_on_many("cancel", state="unfinished")
        for agent in self.agents.values():
            agent.stop(signal.SIGTERM)
            assert "Traceback" not in agent.output

    def node(self, name="a"):
        return f"{self.pool}-{name}"

    def start(self, *options, name="a"):
        """Again under the same name, it takes over the state folder and the cache."""
        options = ("--url", self.valve.url, "--cpus=4", "--memory-mb=4096", *options)
        agent = self.agents[name] = self._console.node(self.node(name), *options, pool=self.pool)
        return agent

    def stop(self, how=signal.SIGKILL, name="a"):
        self.agents[name].stop(how)
        until(lambda: not self.client.node(self.node(name)).online)

    def cache(self, name="a"):
        spool_id = (self._console.folder / f"agent-{self.node(name)}" / "claims" / "id").read_text()
        return self._console.folder / f"gridcache-{spool_id}"

    def input(self, path, data, **options):
        return {"digest": self.client.upload(io.BytesIO(data)).digest, "path": path, **options}

    def submit(self, script, client=None, **options):
        return (client or self.client).submit(script=script, pool=self.pool, **options).id

    def finish(self, job_id):
        self.client.wait(job_id, timeout_s=60)
        return self.client.task(job_id)

    def said(self, job_id, **options):
        return self.client.output(job_id, **options).decode()

    def run(self, script, **options):
        """The standard output of a job that has to succeed."""
        task = self.finish(job_id := self.submit(script, **options))
        assert task.state == "completed", (task, self.said(job_id, stream="stderr"))
        return self.said(job_id)

    def results(self, job_id):
        files = [each for each in self.client.results(job_id).items if each.kind == "file"]
        return {each.name: b"".join(self.client.read_result(job_id, each.id)) for each in files}
