from collections.abc import Iterator
from typing import Any, Self

import django_tables2 as tables
from django.http import HttpRequest

from gridconsole.ui.tags import moment

ROWS_PER_PAGE = 50
NUMBER = {"cell": {"class": "number"}}
NOT_ON_PHONES = {"cell": {"class": "not-on-phones"}}  # So that the state is on the screen.
WIDE = {"cell": {"class": "wide"}}  # Takes what room is left, and is cut short to fit.


class Table(tables.Table):
    def __init__(self, rows: Any, **options: Any) -> None:
        # With an id, a row keeps its tick and focus when a live update moves it.
        row_id = {"id": lambda record: f"{record._meta.model_name}-{record.pk}"}
        super().__init__(rows, default="", row_attrs=row_id, **options)

    def body(self) -> Iterator[tuple[str, list[tuple[str, Any]]]]:
        """Each row's attributes, and its cells with theirs. The library would work those out again for every cell."""
        columns = [(column.name, column.attrs["td"].as_html()) for column in self.columns]
        for row in self.paginated_rows:
            yield row.attrs.as_html(), [(attributes, row.get_cell(name)) for name, attributes in columns]

    @classmethod
    def paged(cls, request: HttpRequest, rows: Any, **options: Any) -> Self:
        """Sorted and paged as the URL says."""
        table = cls(rows, **options)
        tables.RequestConfig(request, paginate=False).configure(table)
        table.paginate(per_page=ROWS_PER_PAGE)
        table.page = table.paginator.get_page(request.GET.get("page"))
        return table


class MomentColumn(tables.Column):
    def render(self, value: Any) -> str:
        return moment(value)
