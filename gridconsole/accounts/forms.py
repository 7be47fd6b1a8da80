from django import forms
from django.contrib.auth.forms import AuthenticationForm

from gridconsole.accounts.models import Role, User
from gridconsole.accounts.services import all_pools
from gridconsole.accounts.sign_on import terms
from gridconsole.ui.forms import Form, Values, number, password, text, tick
from gridconsole.ui.refusals import Refusal

_ROLES = "Users manage their own jobs. Operators also manage any job and node. Admins also manage users and pools."
_UNIX_ACCOUNT = "Their jobs run as this account on every node whose agent is root."


class SignInForm(AuthenticationForm):
    error_messages = AuthenticationForm.error_messages | {"invalid_login": "The name or the password is wrong."}

    def confirm_login_allowed(self, user: User) -> None:
        super().confirm_login_allowed(user)
        if user.has_lapsed:
            raise forms.ValidationError(terms.why_lapsed())


class _AccountForm(Form):
    role = forms.ChoiceField(choices=Role, help_text=_ROLES)
    reach = forms.ChoiceField(
        label="Applies to",
        choices=[("all", "The whole console"), ("some", "Only the pools ticked below")],
        required=False,
    )
    pools = forms.MultipleChoiceField(
        choices=lambda: [(pool.name, pool.name) for pool in all_pools()],
        required=False,
        help_text="In any other, an operator or admin is a user. Who sees a pool is set on its own page.",
        widget=forms.CheckboxSelectMultiple({"class": "choices"}),
    )
    unix_account = text("Unix account", _UNIX_ACCOUNT, placeholder="none")

    def request_fields(self) -> Values:
        """A form that says nothing of the role's reach leaves that as it is."""
        fields = dict(self.cleaned_data)
        reach, ticked = fields.pop("reach"), fields.pop("pools")
        if reach != "some" and ticked and "pools" in self.changed_data:  # A limit was surely meant.
            raise Refusal({"reach": "choose “Only the pools ticked below”, or tick none"})
        return fields | ({"pools": ticked if reach == "some" else None} if reach else {})


class NewUserForm(_AccountForm):
    name = text("Name", required=True, autofocus=True)

    field_order = ["name"]


class UserForm(_AccountForm):
    is_active = tick("May sign in and use API tokens", "Their jobs carry on either way.")


class LinkForm(Form):
    account = forms.ChoiceField(
        label="Give them",
        choices=[("new", "A new account"), ("existing", "An account that exists")],
        help_text="With one that exists they get its jobs, files, tokens and Unix account. Its password is removed.",
    )
    user = text("Name of the account", required=True)


def _day(label: str, help_text: str) -> forms.CharField:
    widget = forms.TextInput({"type": "date"})
    return forms.CharField(label=label, help_text=help_text, required=False, empty_value=None, widget=widget)


class ProjectForm(Form):
    field_of_study = text("Field of study", placeholder="Such as meteorology")
    members = forms.CharField(
        required=False,
        help_text="Users' names, separated by lines, spaces or commas.",
        widget=forms.Textarea({"rows": 5, "spellcheck": "false"}),
    )
    allocation_units = number("Service units", "In all pools together.", placeholder="no limit", inputmode="numeric")
    allocation_starts_on = _day("First day", "Today, if left empty.")
    allocation_ends_on = _day("Last day", "None, if left empty.")

    def clean_members(self) -> list[str]:
        return str(self.cleaned_data["members"]).replace(",", " ").split()


class NewProjectForm(ProjectForm):
    name = text("Name", "Letters, digits and . _ -", required=True, autofocus=True)


class TokenForm(Form):
    label = text("Label", placeholder="What it is for, such as laptop")


class PasswordForm(Form):
    current_password = password("Current password", "current-password")
    password = password("New password", "new-password")
