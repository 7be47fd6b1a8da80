"""Finding the files that a job names in its working folder, without being led out of it."""

import glob
import os
import stat
from collections.abc import Callable, Iterator

from gridconsole.formats import archives
from gridconsole.formats.archives import Entry
from gridconsole.formats.confined import inner_name, is_within, link_stays_inside, shown, slashed


class Gatherer:
    def __init__(self, folder: str, packages: str, left_out: Callable[[str], None]) -> None:
        self._folder, self._packages, self._left_out = os.path.realpath(folder), packages, left_out

    def matches(self, pattern: str) -> list[str]:
        """Relative paths. A file whose name only looks like a pattern is taken as it is."""
        name = inner_name(pattern) or "."
        found = [name] if os.path.lexists(self.path_of(name)) else sorted(glob.glob(name, root_dir=self._folder))
        return [slashed(each) for each in found if self._is_reachable(self.path_of(each))]

    def entries(self, match: str, name: str) -> Iterator[Entry]:
        """The match, with all beneath it, under `name`. A link to elsewhere in the folder gives way to its file."""
        top = os.path.realpath(self.path_of(match))
        for entry in archives.walk(top, name):
            mode = os.lstat(entry.path).st_mode
            if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
                yield entry
            elif not stat.S_ISLNK(mode):
                self._leave_out(entry.path, "is not a file, a folder or a link")
            elif not self._is_reachable(entry.path):
                continue
            elif link_stays_inside(os.path.relpath(entry.path, top), os.readlink(entry.path)):
                yield entry
            elif os.path.isfile(entry.path):
                yield entry._replace(path=os.path.realpath(entry.path))
            else:
                self._leave_out(entry.path, "is a link to a folder, by a path that would not hold elsewhere")

    def path_of(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def _is_reachable(self, path: str) -> bool:
        real = os.path.realpath(path)
        if not is_within(self._folder, real):
            if os.path.dirname(real) != self._packages:
                self._leave_out(path, "leads outside the working folder")
            return False
        if not os.path.exists(real):
            self._leave_out(path, "is a link to nothing")
        return os.path.exists(real)

    def _leave_out(self, path: str, why: str) -> None:
        self._left_out(f"{shown(os.path.relpath(path, self._folder))} {why}")
