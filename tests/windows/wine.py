"""A Windows machine, as far as Wine is one, with the console's own wheel in a virtual environment."""

import contextlib
import glob
import io
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

from tests.rig import PATIENCE_S, Console, Program, until

PREFIX = Path("/var/tmp/gridconsole-wine")
PWSH = PREFIX / "powershell/bin/pwsh"
SLOW_S = 3 * PATIENCE_S
_THROUGH_A_PIPE = ("bash", "-c", 'exec "$@" > >(cat) 2>&1', "-")  # Under Wine, Python cannot use a Unix file as stdout.


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def _copy_or_link(source: str, target: str) -> None:
    """Wine's own programs are large, and nothing changes them."""
    (os.symlink if "/drive_c/windows/" in source else shutil.copy2)(source, target)


class Machine:
    def __init__(self, console: Console) -> None:
        self.console = console
        self.folder = console.folder / "windows"
        self.drive = self.folder / "wine/drive_c"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "WINEPREFIX": str(self.folder / "wine"),
            "WINEDEBUG": "-all",
            # The first two would be downloaded, and the debugger would keep a crashed program waiting.
            "WINEDLLOVERRIDES": "mscoree=;mshtml=;winedbg.exe=;winemenubuilder.exe=",
        }
        self.job_python = windows_path(PREFIX / "python/python.exe")
        self.python = r"C:\node\Scripts\python.exe"
        self._agents: list[Program] = []

    def boot(self) -> None:
        shutil.copytree(PREFIX / "wine", self.folder / "wine", symlinks=True, copy_function=_copy_or_link)
        self._server("--persistent")
        assert self.run(self.job_python, "-m", "venv", "--without-pip", r"C:\node").returncode == 0
        packages = self.drive / "node/Lib/site-packages"
        zipfile.ZipFile(io.BytesIO(self.console.http().get("/install/wheel").content)).extractall(packages)
        (packages / "others.pth").write_text(f"import site; site.addsitedir({windows_path(PREFIX / 'packages')!r})\n")

    def shut_down(self) -> None:
        self._server("--kill")
        for agent in self._agents:
            agent.process.wait(PATIENCE_S)
        self._server("--wait")

    def _server(self, option: str) -> None:
        nothing = subprocess.DEVNULL
        subprocess.run(["wineserver", option], env=self.env, stdout=nothing, stderr=nothing, timeout=PATIENCE_S)

    def run(self, *command: str, cwd: Path | None = None, **variables: str) -> subprocess.CompletedProcess[str]:
        """It does not wait for the end of the output, which Wine's own services may hold open."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        output = bytearray()
        with subprocess.Popen(["wine", *command], env=self.env | variables, cwd=cwd or self.folder, **streams) as wine:
            os.set_blocking(wine.stdout.fileno(), False)

            def has_ended() -> bool:
                code = wine.poll()
                output.extend(wine.stdout.read() or b"")
                return code is not None

            try:
                until(has_ended, SLOW_S)
            finally:
                wine.kill()
        return subprocess.CompletedProcess(command, wine.returncode, output.decode(errors="replace"))

    def evaluate(self, code: str, **variables: str) -> str:
        done = self.run(self.python, "-X", "utf8", "-c", code, **variables)
        assert done.returncode == 0, done.stdout
        return done.stdout.strip()

    def grid(self, *arguments: str, cwd: Path) -> subprocess.CompletedProcess[str]:
        login = {"GRID_URL": self.console.url, "GRID_TOKEN": self.console.admin.login.token}
        return self.run(
            self.python, "-c", "from gridconsole.client.cli import main; main()", *arguments, cwd=cwd, **login
        )

    def node(self, name: str, *options: str) -> Program:
        """Starts an agent by hand, and waits for its own word that it has connected."""
        (self.drive / f"{name}-scratch").mkdir(exist_ok=True)
        places = ["--state-dir", rf"C:\{name}", "--scratch-dir", rf"C:\{name}-scratch"]
        command = ["wine", self.python, "-m", "gridagent", "run", "--url", self.console.url, "--name", name]
        env = self.env | {"GRID_JOIN_TOKEN": self.console.admin.create_join_token("default").token}
        agent = Program(
            [*_THROUGH_A_PIPE, *command, *places, *options], env, self.folder / f"agent-{len(self._agents)}.log"
        )
        self._agents.append(agent)
        until(lambda: "Connected to" in agent.output or agent.process.poll() is not None, SLOW_S)
        assert agent.process.poll() is None, agent.output
        until(lambda: any(node.name == name and node.online for node in self.console.admin.nodes()))
        return agent

    @property
    def logs(self) -> str:
        logs = [each.output for each in self._agents]
        for path in self.find("*/claims/*/log"):
            with contextlib.suppress(FileNotFoundError):
                logs.append(Path(path).read_text())
        return "\n".join(logs)

    def find(self, pattern: str) -> list[str]:
        """Unlike `Path.glob`, it does not mind a folder that is being removed."""
        return glob.glob(f"{self.drive}/{pattern}")
