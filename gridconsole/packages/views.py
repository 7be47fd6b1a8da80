from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from pydantic import ValidationError

from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, allowed, require
from gridconsole.formats.quantities import exact_duration_s
from gridconsole.packages import access, publishing, services, uses, watching
from gridconsole.packages.forms import PublishForm, SharingForm, WatchForm
from gridconsole.packages.requests import NewVersion, PackageChange, Watch
from gridconsole.storage import holdings
from gridconsole.storage import services as storage
from gridconsole.storage.uploads import Position
from gridconsole.ui.forms import Values
from gridconsole.ui.refusals import Conflict, Refusal
from gridconsole.ui.tables import ROWS_PER_PAGE

_VERSIONS_PER_PAGE = 20
_JOBS_LISTED = 15
_SECTION = {"section": "packages"}


@page
def packages(request: HttpRequest, user: User) -> HttpResponse:
    text, holders = request.GET.get("q", "").replace("\0", "").strip()[:200], uses.Holders()
    found = access.visible(user).filter(
        Q(name__icontains=text) | Q(description__icontains=text) | Q(owner__username=text)
    )
    listed = Paginator(found, ROWS_PER_PAGE).get_page(request.GET.get("page"))
    rows = [(each, access.in_words(each, each.used_by), holders.of(each.newest)) for each in listed]
    return render(request, "packages/list.html", {"listed": listed, "rows": rows, "nodes": holders.total, "q": text})


@page
def package(request: HttpRequest, user: User, name: str) -> HttpResponse:
    found, holders = access.find(user, name), uses.Holders()
    listed = Paginator(found.kept_versions(), _VERSIONS_PER_PAGE).get_page(request.GET.get("page"))
    unfinished = uses.unfinished_jobs(found)
    context = {
        "package": found,
        "listed": listed,
        "versions": [(each, holders.of(each), unfinished.get(each.digest, 0)) for each in listed],
        "nodes": holders.total,
        "jobs": uses.jobs_shown_to(user, found)[:_JOBS_LISTED],
        "users": access.in_words(found, found.used_by),
        "publishers": access.in_words(found, found.published_by),
        "may_publish": access.may_publish(user, found) and not found.watch,
        "may_manage": allowed(user, Action.MANAGE_PACKAGE, found.owner_id),
    }
    return render(request, "packages/package.html", context | _SECTION)


@page
def publish(request: HttpRequest, user: User) -> HttpResponse:
    form = PublishForm.of(request, initial={"name": request.GET.get("name", "")})

    def send(values: Values) -> HttpResponse:
        digest, label = request.POST.get("digest", ""), values["version"] or None
        wanted = NewVersion.checked(digest=digest, version=label, unwrap=not values["keep_folder"])
        version, is_new = publishing.publish(user, values["name"], wanted)
        holdings.let_go(user, [digest])  # The archive was sent for this alone.
        messages.success(request, f"Published {version}." if is_new else f"These files are already {version}.")
        return redirect("package", version.package.name)

    context = {"title": "Publish a package", "verb": "Publish"}
    return form.attempt(send) or form.page(request, "packages/publish.html", **context | _SECTION)


@button
def upload(request: HttpRequest, user: User, digest: str) -> HttpResponse:
    """A piece of the archive for that form. A name that will be refused is refused before any is stored."""
    try:
        publishing.check_name(user, name := request.GET.get("name", "").strip())
        position = Position.model_validate(request.GET.dict())
        return JsonResponse({"stored": storage.receive(user, digest, position, request.body, name)})
    except (Refusal, ValidationError) as error:
        refusal = error if isinstance(error, Refusal) else Refusal.from_pydantic(error.errors())
        return JsonResponse({"detail": str(refusal)}, status=refusal.status)


@page
def share(request: HttpRequest, user: User, name: str) -> HttpResponse:
    found = access.find(user, name)
    require(user, Action.MANAGE_PACKAGE, found.owner_id)
    form = SharingForm.of(request, package=found, may_spread=allowed(user, Action.SPREAD_PACKAGE))

    def save(values: Values) -> HttpResponse:
        services.change(user, name, PackageChange.checked(**{field: values[field] for field in form.changed_data}))
        return redirect("package", found.name)

    return form.attempt(save) or form.page(request, title=f"Settings of {found}", verb="Save", **_SECTION)


@page
def watch(request: HttpRequest, user: User) -> HttpResponse:
    require(user, Action.WATCH_REPOSITORY)
    initial = {"name": (name := request.GET.get("name", ""))}
    if name and (now := access.find(user, name).watch):
        initial |= {"url": now.url, "ref": now.ref, "folder": now.folder, "every_s": exact_duration_s(now.every_s)}
    form = WatchForm.of(request, initial=initial)

    def save(values: Values) -> HttpResponse:
        wanted = Watch.checked(**{field: value for field, value in values.items() if value and field != "name"})
        return redirect("package", watching.watch(user, values["name"], wanted).name)

    return form.attempt(save) or form.page(request, title="Watch a git repository", verb="Watch", **_SECTION)


@button
def act(request: HttpRequest, user: User, name: str, action: str) -> HttpResponse:
    try:
        if action == "check":
            watching.check_soon(user, name)
        elif action == "unwatch":
            watching.unwatch(user, name)
        elif action == "remove-version":
            services.remove_version(user, name, request.POST.get("version", ""))
        else:
            services.remove(user, name)
            return redirect("packages")
    except Conflict as conflict:
        messages.warning(request, str(conflict))
    return redirect("package", name)
