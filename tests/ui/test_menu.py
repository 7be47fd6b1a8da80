import re

import pytest
from django.urls import reverse

from gridconsole.pools.models import Node
from gridconsole.ui.menu import ITEMS


def menu_of(person, path="/"):
    """The addresses above More and under it."""
    sidebar = person.get(path).text.partition('aria-label="Main"')[2].partition("</nav>")[0]
    everyday, _, more = sidebar.partition('<details id="more"')
    return [re.findall(r'<li><a href="(.*?)"', part) for part in (everyday, more)]


@pytest.mark.parametrize(("who", "own"), [("alice", "/submit"), ("operator", "/map"), ("admin", "/policy")])
def test_each_role_has_a_short_list_and_may_open_all_that_it_is_offered(request, who, own):
    everyday, more = menu_of(person := request.getfixturevalue(who))
    assert own in everyday and len(everyday) <= 12
    may_open = [reverse(item.route) for item in ITEMS if person.get(reverse(item.route)).status_code == 200]
    assert set(may_open) - {"/upgrades"} <= {*everyday, *more} <= set(may_open)


def test_the_current_page_comes_out_from_under_more(alice):
    usual, (everyday, more) = menu_of(alice)[0], menu_of(alice, "/nodes")
    assert everyday == [*usual, "/nodes"] and "/nodes" not in more
    assert menu_of(alice, "/submit/file")[0] == usual


def test_the_jump_box_knows_each_page_by_its_name_in_the_menu(admin):
    assert all(admin.get("/jump", {"q": item.label}).url == reverse(item.route) for item in ITEMS)
    assert {admin.get("/jump", {"q": name}).url for name in ("Add nodes", "join")} == {reverse("join")}


def test_a_label_leads_to_the_nodes_that_share_it(operator, pool):
    for name, rack in (("n1", '"a&<1>"'), ("n2", '"a&<1>"'), ("n3", '"b"')):
        Node.objects.create(name=name, pool=pool, credential_digest=name, labels={"Rack": rack})
    link = re.search(r'<a href="(\?where=.*?)">Rack=&quot;a&amp;&lt;1&gt;', operator.get("/nodes").text)[1]
    assert re.findall(r'data-node="(\w+)"', operator.get(f"/nodes{link}").text) == ["n1", "n2"]
