import pytest
from django.core.paginator import Paginator
from django.template import RequestContext, Template


@pytest.mark.parametrize(("named", "address"), [("", "?page=3&amp;servers=2"), ("servers", "?page=2&amp;servers=3")])
def test_a_pager_turns_its_own_list_and_leaves_the_other(rf, admin, named, address):
    request = rf.get("/scavenging?page=2&servers=2")
    request.user = admin.user
    context = RequestContext(request, {"page": Paginator(range(50), 10).page(2), "page_parameter": named})
    assert f'href="{address}" rel="next"' in Template('{% include "ui/pager.html" %}').render(context)
