"""Forms only gather and show. What is valid is decided by the same requests and services that REST uses."""

import re
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, Self

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from gridconsole.ui.refusals import Refusal

Values = dict[str, Any]


def text(label: str, help_text: str = "", *, required: bool = False, **attributes: Any) -> forms.CharField:
    widget = forms.TextInput({"autocomplete": "off", "spellcheck": "false", **attributes})
    return forms.CharField(label=label, help_text=help_text, required=required, widget=widget)


class WholeNumber(forms.Field):
    """Passes on what it cannot read, so that the request refuses that along with everything else that is wrong."""

    def to_python(self, value: Any) -> int | str | None:
        typed = "" if value is None else str(value).strip()
        is_number = re.fullmatch(r"[+-]?([0-9]{1,18}|[0-9]{1,3}([, ][0-9]{3}){1,5})", typed)
        return int(re.sub("[, ]", "", typed)) if is_number else typed or None


def number(label: str, help_text: str = "", **attributes: Any) -> WholeNumber:
    widget = forms.TextInput({"autocomplete": "off", **attributes})
    return WholeNumber(label=label, help_text=help_text, required=False, widget=widget)


def password(label: str, autocomplete: str, *, required: bool = True) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, strip=False, required=required, widget=widget)


def tick(label: str, help_text: str = "") -> forms.BooleanField:
    return forms.BooleanField(label=label, help_text=help_text, required=False)


class Form(forms.Form):
    # The fields on which to show a refusal of request fields that the form lacks.
    shown_on: dict[str, str] = {}

    @classmethod
    def of(cls, request: HttpRequest, **options: Any) -> Self:
        return cls(request.POST if request.method == "POST" else None, **options)

    def attempt(self, action: Callable[[Values], HttpResponse]) -> HttpResponse | None:
        """None if the form is to be shown: it has not been sent yet, or now carries what was wrong with it."""
        if not self.is_valid():
            return None
        try:
            return action(self.cleaned_data)
        except Refusal as refusal:
            if refusal.status not in (HTTPStatus.UNPROCESSABLE_ENTITY, HTTPStatus.CONFLICT):
                raise
            for name, problem in refusal.problems.items():
                if field := self._field_for(name):
                    self.add_error(field, problem[:1].upper() + problem[1:].removesuffix(".") + ".")
                else:
                    self.add_error(None, f"{name}: {problem}" if name else problem)
        return None

    def _field_for(self, name: str) -> str | None:
        """A problem with a list's item, such as `after.0.job`, is shown on the field for the list."""
        fields = (self.shown_on.get(each, each) for each in (name, name.partition(".")[0]))
        return next((field for field in fields if field in self.fields), None)

    def page(self, request: HttpRequest, template: str = "ui/form_page.html", **context: Any) -> HttpResponse:
        status = HTTPStatus.UNPROCESSABLE_ENTITY if self.errors else HTTPStatus.OK
        return render(request, template, {"form": self, **context}, status=status)
