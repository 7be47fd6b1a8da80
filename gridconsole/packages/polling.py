"""The worker's part in watching a git repository: publishing each new commit."""

import contextlib
import tempfile
import threading
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db import DatabaseError, connection, transaction
from django.db.models import Q
from django.utils import timezone

from gridconsole.formats.archives import ArchiveError
from gridconsole.packages import git, publishing, services, uses
from gridconsole.packages.models import Package, Repository
from gridconsole.storage import holdings
from gridconsole.ui import live
from gridconsole.ui.refusals import Refusal

COMMITS_KEPT = 20
GIT = "git"
_TURN = timedelta(seconds=git.ASKING_S + 30)
_RENEWAL_S = 10.0
_REST_AFTER_FAILING = 10  # Times as long as the check took, so that one bad repository cannot keep the rest waiting.


class _Turn:
    """One worker's check of a repository. It is lost if it runs out and another begins, or the registration changes."""

    def __init__(self, repository: Repository, until: datetime) -> None:
        self._key, self._until = repository.pk, until

    def record(self, **columns: object) -> bool:
        """Whether it still held."""
        return bool(Repository.objects.filter(pk=self._key, busy_until=self._until).update(**columns))

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """For as long as the work takes, and not much longer if this worker dies."""
        is_over = threading.Event()

        def keep() -> None:
            with contextlib.closing(connection):
                while not is_over.wait(_RENEWAL_S):
                    with contextlib.suppress(DatabaseError):  # The next try is still in time.
                        self._renew()

        self._renew()
        (keeper := threading.Thread(target=keep, daemon=True)).start()
        try:
            yield
        finally:
            is_over.set()
            keeper.join()

    def _renew(self) -> None:
        if self.record(busy_until=(until := timezone.now() + _TURN)):
            self._until = until


def check_those_due() -> None:
    """While another worker is at it, leave it to that one, so that slow servers cannot take every worker."""
    began = timezone.now()
    due = Repository.objects.filter(Q(busy_until=None) | Q(busy_until__lt=began), due_at__lte=began)
    for repository in due.select_related("package__owner").order_by("due_at"):
        if Repository.objects.filter(busy_until__gt=(now := timezone.now())).exists():
            return
        until, next_due = now + _TURN, now + timedelta(seconds=repository.every_s)
        if due.filter(pk=repository.pk, due_at=repository.due_at).update(busy_until=until, due_at=next_due):
            repository.due_at = next_due
            _check(repository, _Turn(repository, until))


def _check(repository: Repository, turn: _Turn) -> None:
    error, began = "The check failed. The worker's log says why.", timezone.now()
    try:
        _publish_if_changed(repository, turn)
        error = ""
    except (git.GitError, Refusal) as failure:
        error = str(failure)
    except ArchiveError as failure:
        error = f"Its files cannot be a package: {failure}."
    finally:
        now = timezone.now()
        if turn.record(busy_until=None, checked_at=now, error=error) and error:
            rested = now + (now - began) * _REST_AFTER_FAILING
            # Unless somebody has asked for a check meanwhile.
            Repository.objects.filter(pk=repository.pk, due_at=repository.due_at, due_at__lt=rested).update(
                due_at=rested
            )
        live.nudge_pages()


def _publish_if_changed(repository: Repository, turn: _Turn) -> None:
    remote, owner = git.Remote(repository.url, repository.credentials), repository.package.owner
    full_name, named = remote.look_up(repository.ref)
    if named == repository.seen:
        return
    with turn.kept(), tempfile.TemporaryFile() as tar:
        commit = remote.export(full_name, repository.folder, tar, publishing.limits_of(owner))
        content = publishing.repacked(owner, tar, repository.package.name)
    try:
        with transaction.atomic():
            package = Package.objects.select_for_update().get(id=repository.package_id)
            if turn.record(seen=named):
                label = commit[:10]
                if package.versions.filter(label=label).exclude(digest=content.blob.digest).exists():
                    label += f"-{content.blob.digest[:6]}"  # Another folder of the same commit.
                publishing.add_version(package, content, GIT, label, commit)
                _prune(package)
    finally:
        holdings.let_go(owner, [content.blob.digest])


def _prune(package: Package) -> None:
    if old := list(package.kept_versions().exclude(commit="")[COMMITS_KEPT:]):
        needed = uses.unfinished_jobs(package)
        for version in old:
            if version.digest not in needed:
                services.discard(GIT, version)
