import re

from django import forms
from django.http import QueryDict

from gridconsole.packages.models import Package
from gridconsole.ui.forms import Form, text, tick


class PublishForm(Form):
    shown_on = {"digest": "archive"}

    name = text("Package", "A new name, or one that you may publish to.", required=True)
    archive = forms.CharField(
        help_text="A zip or tar archive, compressed or not. An archive of one folder gives that folder's contents.",
        required=False,
        widget=forms.FileInput,
    )
    folder = forms.CharField(
        label="Or a folder",
        help_text="Scripts that start with #! and Linux programs stay executable. For links, use an archive.",
        required=False,
        widget=forms.FileInput({"webkitdirectory": True}),
    )
    keep_folder = tick("Keep the outer folder, with its contents inside it")
    version = text("Version", "Once published, it always means these files.", placeholder="the next number")


class SharingForm(Form):
    description = text("Description")
    project = forms.CharField(required=False, widget=forms.Select)
    used_by = forms.ChoiceField(
        label="Who may use it",
        help_text="Only an operator can offer it to everyone.",
        choices=[("owner", "Only its owner"), ("project", "The project's members"), ("everyone", "Everyone")],
    )
    published_by = forms.ChoiceField(
        label="Who may publish versions",
        help_text="What they publish runs under the accounts of those who use it.",
        choices=[("owner", "Only its owner"), ("project", "The project's members")],
    )
    on_every_node = tick("Keep it on every node", "Otherwise a node first fetches it when a task needs it.")

    def __init__(self, data: QueryDict | None, package: Package, may_spread: bool) -> None:
        project = package.project.name if package.project else ""
        super().__init__(
            data, initial={name: getattr(package, name) for name in self.base_fields} | {"project": project}
        )
        names = sorted({project, *package.owner.projects.values_list("name", flat=True)} - {""})
        self.fields["project"].widget.choices = [("", "None"), *((name, name) for name in names)]
        if not (may_spread or package.on_every_node):
            del self.fields["on_every_node"]


class _UrlInput(forms.TextInput):
    def format_value(self, value: object) -> str:
        """One that may hold a password is not sent back with a refused form."""
        url = str(value or "")
        return "" if re.search(r":.*@|\?", url.removeprefix("ssh://")) else url


class WatchForm(Form):
    name = text("Package", required=True)
    url = forms.CharField(
        label="Repository",
        help_text="For a private one, https://USER:TOKEN@HOST/PATH. The user and token are never shown again.",
        widget=_UrlInput({"autocomplete": "off", "spellcheck": "false"}),
    )
    ref = text("Branch or tag", placeholder="its default branch")
    folder = text("Folder", "Commits that change nothing in it make no version.", placeholder="all of it")
    every_s = text("Check every", placeholder="1m")
