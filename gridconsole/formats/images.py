"""The names of container images, and which programs can run each kind."""

RUNTIMES = ("apptainer", "podman")
MAX_LENGTH = 1000
_REGISTRY = "docker://"
_ARCHIVES = ("docker-archive:", "oci-archive:")
_ONLY_APPTAINERS = ("library://", "oras://")


def checked(image: str) -> str:
    """Raises `ValueError`."""
    scheme, has_scheme, _ = image.partition("://")
    if has_scheme and not image.startswith((_REGISTRY, *_ONLY_APPTAINERS)):
        raise ValueError(f"{scheme[:20]}:// is not a source of images. Use docker://, oras://, library:// or a path")
    if image.startswith("-") or len(image) > MAX_LENGTH or not image.isprintable():
        raise ValueError("must be an image, such as python:3.12 or /images/tool.sif")
    if not (_is_path(image) or image.startswith(_ARCHIVES)) and " " in image:
        raise ValueError("must be an image's name alone, such as python:3.12, with no options")
    return image


def _is_path(image: str) -> bool:
    return "://" not in image and (image.startswith(("/", "./", "../")) or image.endswith(".sif"))


def runtimes_for(image: str) -> tuple[str, ...]:
    """The preferred first, and none for no image."""
    if not image:
        return ()
    return RUNTIMES[:1] if _is_path(image) or image.startswith(_ONLY_APPTAINERS) else RUNTIMES


def reference_for(runtime: str, image: str) -> str:
    """A bare name means Docker Hub under both, whatever Podman is set to search."""
    if _is_path(image) or image.startswith((*_ARCHIVES, *_ONLY_APPTAINERS)):
        return image
    name = image.removeprefix(_REGISTRY)
    host, has_host, _ = name.partition("/")
    if not (has_host and ("." in host or ":" in host or host == "localhost")):
        name = f"docker.io/{name}" if has_host else f"docker.io/library/{name}"
    return name if runtime == "podman" else _REGISTRY + name
