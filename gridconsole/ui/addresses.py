from urllib.parse import urljoin

from django.conf import settings


def absolute(path: str) -> str:
    """For a path as `reverse` gives it, which has any prefix of the public URL already."""
    return urljoin(settings.PUBLIC_URL, path)
