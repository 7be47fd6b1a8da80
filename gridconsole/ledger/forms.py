from typing import Any

from django import forms

from gridconsole.formats.accounting.reading import FORMATS
from gridconsole.ui.forms import Form, number, text

SIZES = ("cpus", "nodes", "gpus")


class SiteForm(Form):
    zone = text("Time zone", "Where the site's days begin and end.", list="zones", required=True)
    cpus = number("Cores", placeholder="inferred")
    nodes = number("Nodes", placeholder="inferred")
    gpus = number("GPUs", placeholder="inferred")


class ImportForm(SiteForm):
    shown_on = {"digest": "logs"}

    logs = forms.CharField(
        label="Logs",
        help_text="One or more, plain or gzipped. Jobs that the dataset has already are not added again.",
        required=False,
        widget=forms.FileInput,
    )
    dataset = text("Dataset", "A new name, or one to add to.", list="datasets", required=True)
    zone = text(
        "Time zone",
        "Of the clocks that wrote the log. Leave it empty for the dataset's, else the file's own, else UTC.",
        list="zones",
        placeholder="such as Europe/Berlin",
    )
    format = forms.CharField(required=False, widget=forms.Select)
    columns = text("Columns", "For a table without a header.", placeholder="JobID,User,Submit,Start,End,State,NCPUS")

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.fields["logs"].widget.attrs["multiple"] = True  # The script sends them, so Django never sees several.
        self.fields["format"].widget.choices = [("", "Told from the contents"), *((name, name) for name in FORMATS)]
