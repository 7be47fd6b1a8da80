"""Two transactions at once. `tests/e2e/test_files_on_postgresql.py` runs these."""

import contextlib
import io
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from gridconsole.storage import collection, holdings, services
from gridconsole.storage.models import Blob, Holding, Piece, Upload
from gridconsole.storage.reading import open_blob
from gridconsole.storage.services import store
from gridconsole.storage.uploads import Position
from gridconsole.ui.refusals import Refusal
from tests.rig import until
from tests.storage.conftest import sha

pytestmark = [
    pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite runs one writer at a time"),
    pytest.mark.django_db(transaction=True),
]
DATA = random.Random(3).randbytes(500_000)


def in_thread(step):
    def run():
        with contextlib.closing(connection):
            return step()

    threads = ThreadPoolExecutor(1)
    future = threads.submit(run)
    threads.shutdown(wait=False)
    return future


def is_anyone_blocked():
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_locks WHERE NOT granted")
        return cursor.fetchone()


def overlap(first, second):
    """Commits `first` only once `second` has ended or is waiting for it, and gives the future of `second`."""
    with transaction.atomic():
        first()
        future = in_thread(second)
        until(lambda: future.done() or is_anyone_blocked())
    return future


def sweep():
    collection.sweep(timezone.now() + 2 * collection.GRACE)


def is_whole():
    return open_blob(Holding.objects.select_related("blob").first().blob).read() == DATA


@pytest.fixture
def condemned(alice):
    services.delete_upload(alice.user, alice.user, store(alice.user, io.BytesIO(DATA)).digest)
    collection.collect(timezone.now())


def test_a_sweep_passes_over_a_blob_that_is_being_uploaded_again(condemned, bob):
    overlap(lambda: store(bob.user, io.BytesIO(DATA)), sweep).result()
    sweep()
    assert is_whole()


def test_an_upload_makes_anew_a_blob_that_is_being_swept(condemned, bob):
    overlap(sweep, lambda: store(bob.user, io.BytesIO(DATA))).result()
    sweep()
    assert is_whole()


def test_a_blob_marked_as_it_was_put_to_use_is_kept(alice, bob):
    services.delete_upload(alice.user, alice.user, store(alice.user, io.BytesIO(DATA)).digest)
    overlap(lambda: store(bob.user, io.BytesIO(DATA)), lambda: collection.collect(timezone.now())).result()
    sweep()
    assert is_whole() and Blob.objects.get().due_at is None


def test_an_upload_that_a_submission_is_renewing_does_not_expire(alice):
    store(alice.user, io.BytesIO(DATA))
    Holding.objects.update(used_at=timezone.now() - timedelta(days=20))
    cutoff = timezone.now() - timedelta(days=14)
    overlap(lambda: holdings.renew(alice.user, [sha(DATA)]), lambda: collection.expire_holdings(cutoff)).result()
    assert is_whole()


def test_the_last_of_a_quota_is_given_once(alice, settings):
    def begin(name):
        return lambda: services.receive(alice.user, sha(name), Position(size=600_000), b"")

    settings.STORAGE_QUOTA_MB = 1
    with pytest.raises(Refusal, match="no room"):
        overlap(begin(b"one"), begin(b"other")).result()


def test_the_same_file_sent_by_several_at_once_is_stored_once(alice, bob, monkeypatch):
    monkeypatch.setattr(services, "MAX_PIECE_BYTES", 70_000)
    users = [alice.user, bob.user] * 3
    together = threading.Barrier(len(users))

    def send(user):
        together.wait()
        return store(user, io.BytesIO(DATA)).digest

    futures = [in_thread(lambda user=user: send(user)) for user in users]
    assert {each.result() for each in futures} == {sha(DATA)}
    sweep()
    assert is_whole() and (Holding.objects.count(), Upload.objects.count()) == (2, 0)
    assert sum(Piece.objects.values_list("size", flat=True)) == len(DATA)
