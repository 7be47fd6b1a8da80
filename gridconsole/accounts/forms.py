from django import forms

from gridconsole.accounts.models import Role
from gridconsole.ui.forms import Form, password, text, tick

_ROLES = "Users manage their own jobs. Operators also manage any job and node. Admins also manage users and pools."
_UNIX_ACCOUNT = "Their jobs run as this account on every node whose agent is root."


class NewUserForm(Form):
    name = text("Name", required=True, autofocus=True)
    role = forms.ChoiceField(choices=Role, help_text=_ROLES)
    unix_account = text("Unix account", _UNIX_ACCOUNT, placeholder="none")


class UserForm(Form):
    role = forms.ChoiceField(choices=Role, help_text=_ROLES)
    unix_account = text("Unix account", _UNIX_ACCOUNT, placeholder="none")
    is_active = tick("May sign in and use API tokens", "Their jobs carry on either way.")


class ProjectForm(Form):
    members = forms.CharField(
        required=False,
        help_text="Users' names, separated by lines, spaces or commas.",
        widget=forms.Textarea({"rows": 8, "spellcheck": "false"}),
    )

    def clean_members(self) -> list[str]:
        return str(self.cleaned_data["members"]).replace(",", " ").split()


class NewProjectForm(ProjectForm):
    field_order = ["name", "members"]

    name = text("Name", "Letters, digits and . _ -", required=True, autofocus=True)


class TokenForm(Form):
    label = text("Label", placeholder="What it is for, such as laptop")


class PasswordForm(Form):
    current_password = password("Current password", "current-password")
    password = password("New password", "new-password")
