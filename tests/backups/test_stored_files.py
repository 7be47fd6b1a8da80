"""Files come and go while they are copied."""

import contextlib
import io
from datetime import timedelta

import pytest
from django.apps import apps
from django.core.files.storage import default_storage
from django.utils import timezone

from gridconsole.launcher.backups.stored_files import Copier
from gridconsole.storage import collection
from gridconsole.storage.models import Holding
from gridconsole.storage.services import store


class Recorder(dict):
    def __init__(self):
        self.after_each = lambda: None

    def add(self, part, name, source):
        self[name] = source.read()
        self.after_each()
        return len(self[name])


@pytest.fixture
def copied(settings, tmp_path):
    settings.STORAGES = settings.STORAGES | {
        "default": settings.STORAGES["default"] | {"OPTIONS": {"location": tmp_path}}
    }
    return Recorder()


@pytest.fixture
def copier(copied):
    with contextlib.closing(Copier(copied)) as copier:
        yield copier


@pytest.fixture
def keep(alice):
    return lambda data: store(alice.user, io.BytesIO(data)).pieces.get().path


def expire_everything():
    Holding.objects.all().delete()
    collection.collect(timezone.now())
    collection.sweep(timezone.now() + timedelta(days=1))


def test_files_that_expire_once_they_are_listed_are_passed_over(copier, copied, keep):
    for number in range(60):  # Enough that some share a folder.
        keep(b"%d" % number)
    copied.after_each = expire_everything
    copier.copy_all()
    assert copier.catch_up(apps) and len(copied) == copier.count == 1 and not list(copier.lost(apps))


def test_a_file_made_after_its_folder_was_copied_is_caught_up_with(copier, copied, keep):
    early = keep(b"early")
    copier.copy_all()
    late = keep(b"late")
    assert copier.catch_up(apps) and copied == {early: b"early", late: b"late"}


def test_one_that_expires_just_after_the_snapshot_calls_for_another(copier, keep):
    copier.copy_all()
    default_storage.delete(keep(b"brief"))  # The snapshot still has its row.
    assert not copier.catch_up(apps)
    expire_everything()
    assert copier.catch_up(apps) and not list(copier.lost(apps))


def test_a_kind_of_file_that_it_does_not_know_is_copied_too(db, copier, copied):
    default_storage.save("of/some/later/app", io.BytesIO(b"new"))
    for stray in ("lost+found/1", "two\nlines"):
        default_storage.save(stray, io.BytesIO())
    copier.copy_all()
    assert copier.catch_up(apps) and copied == {"of/some/later/app": b"new"}
