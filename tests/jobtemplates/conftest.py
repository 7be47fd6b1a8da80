from tests.packages.conftest import physics  # noqa: F401


def save(person, job=None, *parameters, name="train", **fields):
    """A parameter is its fields, or just its name."""
    declared = [{"name": each} if isinstance(each, str) else each for each in parameters]
    return person.rest("POST", "/templates", {"name": name, "job": job, "parameters": declared, **fields})


def preview(person, name="train", **values):
    return person.rest("POST", f"/templates/{name}/preview", {"values": values}).json()
