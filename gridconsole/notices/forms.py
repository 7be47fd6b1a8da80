from django import forms

from gridconsole.notices.models import End
from gridconsole.ui.forms import Form, text


def _ends() -> forms.MultipleChoiceField:
    return forms.MultipleChoiceField(choices=End.choices, required=False, widget=forms.CheckboxSelectMultiple)


class SettingsForm(Form):
    address = text("Mail address", "Leave it empty for no mail.", inputmode="email", autocomplete="email")
    unread_on = _ends()
    mail_on = _ends()
