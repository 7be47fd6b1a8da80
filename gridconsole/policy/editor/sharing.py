"""Caps, counted resources and shares as they stand in the form."""

from typing import Self

from pydantic import BaseModel

from gridconsole.formats import limits
from gridconsole.formats.quantities import exact_size_mb
from gridconsole.policy.document import Cap, Resource, Share
from gridconsole.policy.editor.reading import numbers, texts
from gridconsole.ui.forms import Values


class CapDraft(BaseModel):
    per: str = "user"
    name: str = ""
    cpus: str = ""
    memory_mb: str = ""
    gpus: str = ""
    evictable_beyond: bool = False

    @classmethod
    def of(cls, cap: Cap) -> Self:
        return cls(
            per=cap.per,
            name=cap.name,
            cpus=limits.as_text(cap.cpus),
            memory_mb=exact_size_mb(cap.memory_mb) if cap.memory_mb else "",
            gpus=limits.as_text(cap.gpus),
            evictable_beyond=cap.evictable_beyond,
        )

    @property
    def holder(self) -> str:
        return limits.capped(self.per, self.name.strip())

    def values(self) -> Values:
        amounts = {**numbers(cpus=self.cpus, gpus=self.gpus), **texts(memory_mb=self.memory_mb)}
        return {"per": self.per, "name": self.name, "evictable_beyond": self.evictable_beyond, **amounts}


class ResourceDraft(BaseModel):
    name: str = ""
    count: str = "1"

    @classmethod
    def of(cls, resource: Resource) -> Self:
        return cls(name=resource.name, count=limits.as_text(resource.count))

    def values(self) -> Values:
        return {"name": self.name.strip(), **numbers(count=self.count)}


class ShareDraft(BaseModel):
    name: str = ""
    share: str = "1"

    @classmethod
    def of(cls, share: Share) -> Self:
        return cls(name=share.name, share=limits.as_text(share.share))

    def values(self) -> Values:
        return {"name": self.name, **numbers(share=self.share)}
