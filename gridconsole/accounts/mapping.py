"""Which Unix account is whose."""

from collections import defaultdict
from collections.abc import Collection

from django.db.models import Q

from gridconsole.accounts.models import SiteSettings, User


def account_of(user: User) -> str:
    """Empty if they have none."""
    return user.unix_account or (user.username if SiteSettings.current().map_by_same_name else "")


def owners_of(accounts: Collection[str] | None = None) -> dict[str, int]:
    """Users' ids, by these accounts or by all. An account that several users share is nobody's."""
    if accounts is not None and not accounts:
        return {}
    by_same_name, holders = SiteSettings.current().map_by_same_name, defaultdict(list)
    wanted = Q() if accounts is None else Q(unix_account__in=accounts) | Q(username__in=accounts)
    for user_id, name, account in User.objects.filter(wanted).values_list("id", "username", "unix_account"):
        holders[account or (name if by_same_name else "")].append(user_id)
    return {account: ids[0] for account, ids in holders.items() if account and len(ids) == 1}
