"""Who may use a package, and who may publish to it."""

from django.db.models import Q, QuerySet

from gridconsole.accounts.models import User
from gridconsole.accounts.permissions import Action, allowed, permitted
from gridconsole.packages.models import Circle, Package
from gridconsole.ui.refusals import Forbidden, NotFound


def _existing() -> QuerySet[Package]:
    return Package.objects.filter(removed_at=None).select_related("owner", "project", "newest", "repository")


def _may_use(user: User) -> Q:
    return Q(owner=user) | Q(used_by=Circle.EVERYONE) | Q(used_by=Circle.PROJECT, project__in=user.projects.all())


def usable(user: User) -> QuerySet[Package]:
    return _existing().filter(_may_use(user))


def visible(user: User) -> QuerySet[Package]:
    return _existing().filter(_may_use(user) | permitted(user, Action.MANAGE_PACKAGE))


def find(user: User, name: str) -> Package:
    if package := visible(user).filter(name__iexact=name.replace("\0", " ")).first():
        return package
    raise NotFound(f"There is no package named {name[:100]!r} that you may see.")


def may_publish(user: User, package: Package) -> bool:
    if allowed(user, Action.PUBLISH_PACKAGE, package.owner_id):
        return True
    return package.published_by == Circle.PROJECT and user.projects.filter(packages=package).exists()


def require_publisher(user: User, package: Package) -> None:
    if not may_publish(user, package):
        raise Forbidden(f"The name {package} is {package.owner}'s, and you may not publish to it. Choose another.")


def in_words(package: Package, circle: str) -> str:
    if circle == Circle.PROJECT and package.project:
        return f"project {package.project}"
    return "everyone" if circle == Circle.EVERYONE else f"only {package.owner}"
