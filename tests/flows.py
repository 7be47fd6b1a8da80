"""Shorthand for tests that submit workflows."""


def step(name, *after, **job):
    return {"name": name, "job": {"command": ["true"], **job}, "after": list(after)}


def post(person, *steps, **headers):
    return person.rest("POST", "/workflows", {"name": "flow", "steps": steps}, **headers)


def submit(person, *steps):
    response = post(person, *steps)
    assert response.status_code == 201, response.json()
    return response.json()


def state_of(person, workflow_id):
    return person.rest("GET", f"/workflows/{workflow_id}").json()["state"]


def step_states(person, workflow_id):
    return {
        each["name"]: each["state"] for each in person.rest("GET", f"/workflows/{workflow_id}/steps").json()["items"]
    }
