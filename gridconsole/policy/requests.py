from typing import Annotated

from pydantic import AfterValidator, Field, StrictInt

from gridconsole import classad
from gridconsole.formats.attributes import MAX_ATTRIBUTES_LENGTH
from gridconsole.policy.document import PolicyDocument
from gridconsole.policy.scavenging import MAX_SERVERS
from gridconsole.ui.inputs import Line, Name, Request, Text

MAX_VERSION = 2**31 - 1
VersionNumber = Annotated[StrictInt, Field(ge=0, le=MAX_VERSION)]


class Saving(Request):
    version: VersionNumber | None = Field(None, description="The version that this was based on. A stale one is a 409.")
    note: Line = Field("", description="Why, for the history.")


class PolicyParts(PolicyDocument):
    """What is left out stays as it is. A list is replaced whole."""

    def applied_to(self, document: PolicyDocument) -> PolicyDocument:
        given = self.model_fields_set & PolicyDocument.model_fields.keys()
        return document.model_copy(update={name: getattr(self, name) for name in given})


class PolicyChange(PolicyParts, Saving):
    pass


class PolicyTrial(PolicyParts):
    file: Text | None = Field(None, description="A policy file's text, to start from in place of the current policy.")


class PolicyImport(Saving):
    file: Text = Field(description="The text of a policy file. It replaces the whole policy.")


class Rollback(Saving):
    to: VersionNumber = Field(description="The version to copy. Version 0 is the default policy.")


class ServerChoice(Request):
    servers: Annotated[list[Name], Field(min_length=1, max_length=MAX_SERVERS)] | None = Field(
        None, description="By default, every monitor-only node whose agent allows it."
    )


def _parsable(text: str) -> str:
    classad.parse(text)
    return text


def _parsable_ad(attributes: dict[str, str]) -> dict[str, str]:
    if sum(len(name + text) for name, text in attributes.items()) > MAX_ATTRIBUTES_LENGTH:
        raise ValueError(f"must be at most {MAX_ATTRIBUTES_LENGTH:,} characters in all")
    for name, text in attributes.items():
        try:
            classad.parse(text)
        except classad.ExpressionError as error:
            raise ValueError(f"{name[:80]}, {error}") from None
    return attributes


AdText = Annotated[dict[Text, Text], AfterValidator(_parsable_ad), Field(description="Names to expression text.")]


class Evaluation(Request):
    expr: Annotated[Text, AfterValidator(_parsable)]
    my: AdText = {}
    target: AdText = {}

    def value(self, now: float) -> classad.Value:
        my, target = ({name.lower(): classad.parse(text) for name, text in ad.items()} for ad in (self.my, self.target))
        return classad.parse(self.expr).evaluate(my, target, now)
