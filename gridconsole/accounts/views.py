from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.forms import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from gridconsole.accounts import audit, links, services
from gridconsole.accounts import tokens as api_tokens
from gridconsole.accounts.forms import NewUserForm, PasswordForm, TokenForm, UserForm
from gridconsole.accounts.models import User
from gridconsole.accounts.pages import button, page
from gridconsole.accounts.permissions import Action, allowed, require
from gridconsole.accounts.requests import NewToken, NewUser, PasswordChange, SettingsChange, UserChange
from gridconsole.accounts.sign_on import identities, terms
from gridconsole.accounts.tables import AuditTable, TokenTable, UserTable, WaitingTable
from gridconsole.ui.forms import Values
from gridconsole.ui.tables import ROWS_PER_PAGE


@page
def users(request: HttpRequest, user: User) -> HttpResponse:
    found = services.all_users(user).filter(username__icontains=request.GET.get("q", "").strip()[:200])
    hidden, waiting = () if settings.SIGN_ON else ("identity",), identities.waiting(user)
    context = {
        "table": UserTable.paged(request, found.select_related("identity"), exclude=hidden),
        "site": services.site_settings(user),
        "provider": settings.SIGN_ON,
        "callback_url": links.sign_on_callback(),
        "waiting": WaitingTable(waiting[:ROWS_PER_PAGE]),
        "waiting_count": waiting.count(),
    }
    return render(request, "accounts/users.html", context)


def _show_link(request: HttpRequest, name: str, link: str) -> HttpResponse:
    context = {"name": name, "link": link, "valid_s": settings.PASSWORD_RESET_TIMEOUT}
    return render(request, "accounts/password_link.html", context)


@page
def add_user(request: HttpRequest, user: User) -> HttpResponse:
    require(user, Action.MANAGE_USERS)

    def add(values: Values) -> HttpResponse:
        added = services.add_user(user, NewUser.checked(**form.request_fields()))
        return _show_link(request, added.username, links.SET_PASSWORD.url_for(added))

    form = NewUserForm.of(request)
    return form.attempt(add) or form.page(
        request, "accounts/user_form.html", title="Add a user", verb="Add user", section="users"
    )


@page
def edit_user(request: HttpRequest, user: User, name: str) -> HttpResponse:
    account = services.find_user(user, name)

    def save(values: Values) -> HttpResponse:
        services.change_user(user, name, UserChange.checked(**form.request_fields()))
        messages.success(request, f"Saved {name}.")
        return redirect("overview" if account == user else "users")

    limit = {"reach": "some" if account.is_limited else "all", "pools": account.role_pool_names}
    form = UserForm.of(request, initial=model_to_dict(account, list(UserForm.base_fields)) | limit)
    identity = terms.identity_of(account)
    if identity and settings.SIGN_ON and settings.SIGN_ON.decides_roles:
        form.fields["role"].help_text = f"Their groups at {settings.SIGN_ON.label} set this again at each sign-in."
    context = {"title": name, "verb": "Save", "section": "users", "identity": identity, "provider": settings.SIGN_ON}
    return form.attempt(save) or form.page(request, "accounts/user.html", account=account, **context)


@button
def new_password_link(request: HttpRequest, user: User, name: str) -> HttpResponse:
    return _show_link(request, name, services.password_link(user, name))


@button
def change_settings(request: HttpRequest, user: User) -> HttpResponse:
    services.change_settings(user, SettingsChange(map_by_same_name=request.POST.get("map_by_same_name") == "on"))
    return redirect("users")


@page
def tokens(request: HttpRequest, user: User) -> HttpResponse:
    provider = settings.SIGN_ON if terms.identity_of(user) else None
    sign_on = {"provider": provider, "login_options": " --token -" if provider else ""}  # They have no password.

    def show(form: TokenForm, secret: str = "") -> HttpResponse:
        hidden = () if allowed(user, Action.MANAGE_TOKENS) else ("user",)
        table = TokenTable.paged(request, api_tokens.tokens_for(user), exclude=hidden)
        return form.page(request, "accounts/tokens.html", table=table, secret=secret, **sign_on)

    def create(values: Values) -> HttpResponse:
        return show(TokenForm(), api_tokens.create_token(user, NewToken.checked(**values))[1])

    form = TokenForm.of(request)
    return form.attempt(create) or show(form)


@button
def revoke_token(request: HttpRequest, user: User, token_id: int) -> HttpResponse:
    api_tokens.revoke_token(user, token_id)
    messages.success(request, "The token is revoked.")
    return redirect("tokens")


@page
def password(request: HttpRequest, user: User) -> HttpResponse:
    if terms.identity_of(user):
        return render(request, "accounts/no_password.html", {"provider": settings.SIGN_ON})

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
