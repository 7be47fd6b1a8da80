import re
from http import HTTPStatus
from itertools import zip_longest
from typing import Any
from urllib.parse import parse_qsl

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import content_disposition_header

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, allowed, require
from gridconsole.formats.limits import ORDERS
from gridconsole.jobs import advice, policy_review
from gridconsole.policy import changes, files, history, merging, references, services
from gridconsole.policy.document import PolicyDocument
from gridconsole.policy.editor import edits, remarks, rows
from gridconsole.policy.editor.draft import Draft
from gridconsole.policy.editor.presets import PRESETS
from gridconsole.policy.editor.problems import Problem
from gridconsole.policy.editor.reading import Reading
from gridconsole.policy.editor.values import Vocabulary
from gridconsole.policy.history import Version
from gridconsole.policy.requests import Rollback, Saving
from gridconsole.pools.models import Pool
from gridconsole.pools.navigation import choose_pool, may_in
from gridconsole.ui.forms import WholeNumber
from gridconsole.ui.refusals import Conflict, Refusal

_VERSIONS_PER_PAGE = 20


def _pool(request: HttpRequest) -> Pool:
    return choose_pool(request).one_pool


def _go_to(route: str, pool: Pool) -> HttpResponse:
    return redirect(reverse(route, query={"pool": pool.name}))


def _reading(pool: Pool) -> Reading:
    return Reading(Vocabulary(advice.known_attributes(pool.id)))


def _show(request: HttpRequest, template: str, pool: Pool, status: int = HTTPStatus.OK, **context: Any) -> HttpResponse:
    frame = {"section": "policy", "pool": pool, "may": may_in(request.user, pool.id)}
    return render(request, f"policy/{template}.html", frame | context, status=status)


@page
def policy(request: HttpRequest, user: User) -> HttpResponse:
    pool = _pool(request)
    if request.method == "POST":
        return _press(request, user, pool)
    current = history.latest(user, pool)
    if not allowed(user, Action.MANAGE_POLICY, pool_id=pool.id):
        return _read_only(request, pool, current, current)
    earlier = request.GET.get("from", "")
    source = history.find(user, pool, int(earlier)) if re.fullmatch("[0-9]{1,10}", earlier) else current
    note = "" if source.number == current.number else f"Based on version {source.number}"
    draft = Draft.of(source.document, current.number, note)
    return _editor(request, user, pool, draft, _reading(pool), opened=note and f"version {source.number}")


def _press(request: HttpRequest, user: User, pool: Pool) -> HttpResponse:
    require(user, Action.MANAGE_POLICY, pool_id=pool.id)
    # The page's script sends the form as one field, since a large policy has more than Django will take.
    packed = request.POST.get("packed")
    draft = Draft.posted(request.POST if packed is None else dict(parse_qsl(packed, keep_blank_values=True)))
    reading, command = _reading(pool), request.POST.get("do", "preview")
    verb, _, seen_version = command.partition(" ")
    if verb == "save":
        return _save(request, user, pool, draft, reading, seen_version or draft.version)
    if verb == "merge":
        return _merge(request, user, pool, draft, reading, seen_version)
    focus = "" if verb == "preview" else edits.apply(command, draft, reading)
    return _editor(request, user, pool, draft, reading, focus=focus)


def _save(
    request: HttpRequest, user: User, pool: Pool, draft: Draft, reading: Reading, version: int | str
) -> HttpResponse:
    status: int = HTTPStatus.UNPROCESSABLE_ENTITY
    if document := draft.document(reading):
        try:
            return _save_document(request, user, pool, document, draft.note, version)
        except Conflict:
            status = HTTPStatus.CONFLICT
        except Refusal as refusal:
            reading.problems |= {path: Problem(text) for path, text in refusal.problems.items()}
    return _editor(request, user, pool, draft, reading, status, focus=next(iter(reading.problems), "conflict"))


def _save_document(
    request: HttpRequest, user: User, pool: Pool, document: PolicyDocument, note: str, version: int | str
) -> HttpResponse:
    saving = Saving.checked(version=WholeNumber().to_python(version), note=note)
    if document == history.latest(user, pool).document:
        messages.info(request, "That is the policy already in force, so no version was made.")
    else:
        messages.success(request, f"Saved version {services.replace(user, pool, document, saving).number}.")
        if pool.outside:
            messages.info(
                request,
                f"{pool.outside.name} does not have it until it is applied, on the tab “In {pool.outside.name}”.",
            )
    # A script that followed a redirect would use up the message.
    return HttpResponse(status=HTTPStatus.NO_CONTENT) if "packed" in request.POST else _go_to("policy", pool)


def _merge(request: HttpRequest, user: User, pool: Pool, draft: Draft, reading: Reading, seen: str) -> HttpResponse:
    current, mine = history.latest(user, pool), draft.document(reading)
    if not mine or seen != str(current.number):
        return _editor(request, user, pool, draft, reading, focus=next(iter(reading.problems), "conflict"))
    both = merging.merged(history.find(user, pool, draft.version).document, mine, current.document)
    draft = Draft.of(both, current.number, draft.note)
    return _editor(request, user, pool, draft, Reading(reading.vocabulary), focus="note")


def _editor(
    request: HttpRequest,
    user: User,
    pool: Pool,
    draft: Draft,
    reading: Reading,
    status: int = HTTPStatus.OK,
    **extra: Any,
) -> HttpResponse:
    current, document = history.latest(user, pool), draft.document(reading)
    preview = policy_review.preview(pool, document) if document else None
    is_stale = draft.version != current.number
    base = history.find(user, pool, draft.version) if is_stale else current
    context: dict[str, Any] = {
        "current": current,
        "draft": draft,
        "is_stale": is_stale,
        "their_changes": changes.between(base.document, current.document),
        "overridden": merging.overridden(base.document, document, current.document) if is_stale and document else [],
        "changes": changes.between(current.document, document) if document else [],
        "problems": {path: remarks.as_sentence(path, problem) for path, problem in reading.problems.items()},
        "remarks": remarks.by_place(reading, preview),
        "preview": preview,
        "rule_matches": list(zip(draft.reservations, preview.reservations, strict=True)) if preview else [],
        "group_matches": list(zip(draft.groups, preview.groups, strict=True)) if preview else [],
        "scavenging_matches": list(zip(draft.scavenging, preview.scavenging, strict=True)) if preview else [],
        "queue_rows": list(zip_longest(draft.queues, preview.queues if preview else ())),
        "orders": ORDERS,
        "named": references.completions(pool, user),
        "vocabulary": reading.vocabulary,
        "operators": rows.OPERATORS,
        "without_value": rows.WITHOUT_VALUE,
        "presets": PRESETS,
        "csrf_cookie": settings.CSRF_COOKIE_NAME,
    }
    return _show(request, "editor", pool, status, **context, **extra)


def _read_only(request: HttpRequest, pool: Pool, shown: Version, current: Version, **extra: Any) -> HttpResponse:
    draft, states = Draft.of(shown.document, shown.number), policy_review.queue_states(pool, shown.document)
    context: dict[str, Any] = {
        "shown": shown,
        "current": current,
        "draft": draft,
        "queue_rows": [(queue, state.reach) for queue, state in zip(draft.queues, states, strict=True)],
        "scavenging_rows": list(zip(draft.scavenging, shown.document.scavenging, strict=True)),
        "orders": ORDERS,
        "warnings": policy_review.warnings(pool, shown.document),
    }
    return _show(request, "version", pool, **context, **extra)


def open_draft(
    request: HttpRequest, user: User, pool: Pool, document: PolicyDocument, origin: str, note: str = ""
) -> HttpResponse:
    """The editor, holding `document` unsaved. The page says "This is `origin`, as a draft", and offers the note."""
    require(user, Action.MANAGE_POLICY, pool_id=pool.id)
    draft = Draft.of(document, history.latest(user, pool).number, (note or f"From {origin}")[:200])
    return _editor(request, user, pool, draft, _reading(pool), opened=origin)


@button
def import_file(request: HttpRequest, user: User) -> HttpResponse:
    """Opens the file as a draft. Nothing is saved until its preview has been seen."""
    pool, upload = _pool(request), request.FILES.get("file")
    require(user, Action.MANAGE_POLICY, pool_id=pool.id)
    try:
        if upload is None:
            raise Refusal("Choose a file to import.")
        document = files.from_upload(upload.read(files.MAX_FILE_BYTES + 1))
    except Refusal as refusal:
        return _show(request, "import", pool, refusal.status, refusal=refusal, current=history.latest(user, pool))
    return open_draft(request, user, pool, document, str(upload.name), f"Imported from {upload.name}")


@page
def versions(request: HttpRequest, user: User) -> HttpResponse:
    pool = _pool(request)
    listed = Paginator(history.saved(user, pool), _VERSIONS_PER_PAGE).get_page(request.GET.get("page"))
    shown = history.with_changes(pool, listed)
    return _show(request, "history", pool, page=listed, versions=shown, current=history.latest(user, pool))


@page
def version(request: HttpRequest, user: User, number: int) -> HttpResponse:
    pool = _pool(request)
    shown, current = history.find(user, pool, number), history.latest(user, pool)
    return _read_only(request, pool, shown, current, changes=changes.between(current.document, shown.document))


@page
def export(request: HttpRequest, user: User, number: int) -> HttpResponse:
    pool = _pool(request)
    text = files.as_file(history.find(user, pool, number).document, pool.name, number)
    response = HttpResponse(text, content_type=files.CONTENT_TYPE)
    response["Content-Disposition"] = str(content_disposition_header(True, f"{pool.name}-policy-{number}.toml"))
    return response


@button
def roll_back(request: HttpRequest, user: User, number: int) -> HttpResponse:
    pool, seen = _pool(request), WholeNumber().to_python(request.POST.get("version"))
    try:
        saved = services.roll_back(user, pool, Rollback.checked(to=number, version=seen))
        messages.success(request, f"Rolled back to version {number}, as version {saved.number}.")
    except Conflict:
        messages.warning(request, "Nothing was rolled back: a newer version was saved meanwhile. It is shown below.")
    return _go_to("policy-history", pool)
