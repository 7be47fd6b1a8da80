from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.forms import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from gridconsole.accounts import audit, links, services
from gridconsole.accounts.forms import NewUserForm, PasswordForm, TokenForm, UserForm
from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, allowed, require
from gridconsole.accounts.requests import NewToken, NewUser, PasswordChange, SettingsChange, UserChange
from gridconsole.accounts.tables import AuditTable, TokenTable, UserTable
from gridconsole.ui.forms import Values


@page
def users(request: HttpRequest, user: User) -> HttpResponse:
    found = services.all_users(user).filter(username__icontains=request.GET.get("q", "").strip()[:200])
    context = {"table": UserTable.paged(request, found), "site": services.site_settings(user)}
    return render(request, "accounts/users.html", context)


def _show_link(request: HttpRequest, name: str, link: str) -> HttpResponse:
    context = {"name": name, "link": link, "valid_s": settings.PASSWORD_RESET_TIMEOUT}
    return render(request, "accounts/password_link.html", context)


@page
def add_user(request: HttpRequest, user: User) -> HttpResponse:
    require(user, Action.MANAGE_USERS)

    def add(values: Values) -> HttpResponse:
        added = services.add_user(user, NewUser.checked(**values))
        return _show_link(request, added.username, links.SET_PASSWORD.url_for(added))

    form = NewUserForm.of(request)
    return form.attempt(add) or form.page(request, title="Add a user", verb="Add user", section="users")


@page
def edit_user(request: HttpRequest, user: User, name: str) -> HttpResponse:
    account = services.find_user(user, name)

    def save(values: Values) -> HttpResponse:
        services.change_user(user, name, UserChange.checked(**values))
        messages.success(request, f"Saved {name}.")
        return redirect("overview" if account == user else "users")

    form = UserForm.of(request, initial=model_to_dict(account, list(UserForm.base_fields)))
    context = {"title": name, "verb": "Save", "section": "users"}
    return form.attempt(save) or form.page(request, "accounts/user.html", **context)


@button
def new_password_link(request: HttpRequest, user: User, name: str) -> HttpResponse:
    return _show_link(request, name, services.password_link(user, name))


@button
def change_settings(request: HttpRequest, user: User) -> HttpResponse:
    services.change_settings(user, SettingsChange(map_by_same_name=request.POST.get("map_by_same_name") == "on"))
    return redirect("users")


@page
def tokens(request: HttpRequest, user: User) -> HttpResponse:
    def show(form: TokenForm, secret: str = "") -> HttpResponse:
        hidden = () if allowed(user, Action.MANAGE_TOKENS) else ("user",)
        table = TokenTable.paged(request, services.tokens_for(user), exclude=hidden)
        return form.page(request, "accounts/tokens.html", table=table, secret=secret)

    def create(values: Values) -> HttpResponse:
        return show(TokenForm(), services.create_token(user, NewToken.checked(**values))[1])

    form = TokenForm.of(request)
    return form.attempt(create) or show(form)


@button
def revoke_token(request: HttpRequest, user: User, token_id: int) -> HttpResponse:
    services.revoke_token(user, token_id)
    messages.success(request, "The token is revoked.")
    return redirect("tokens")


@page
def password(request: HttpRequest, user: User) -> HttpResponse:
    def change(values: Values) -> HttpResponse:
        services.change_password(user, PasswordChange.checked(**values))
        update_session_auth_hash(request, user)
        messages.success(request, "Your password is set.")
        return redirect("overview")

    form = PasswordForm.of(request)
    if not user.has_usable_password():
        del form.fields["current_password"]
    return form.attempt(change) or form.page(request, title="Your password", verb="Set password")


@page
def audit_trail(request: HttpRequest, user: User) -> HttpResponse:
    table = AuditTable.paged(request, audit.search(user, request.GET.get("q", "")[:200]))
    return render(request, "accounts/audit.html", {"table": table})
