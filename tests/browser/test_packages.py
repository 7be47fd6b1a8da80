import hashlib
import io
import os
import zipfile

from playwright.sync_api import expect

from tests.repositories import Repository

DIGESTS = """async sizes => {
    const { sha256 } = await import(new URL("sha256.js", document.querySelector("script[src*='publish']").src));
    return Promise.all(sizes.map((size) => sha256(new Blob(["x".repeat(size)]), () => {})));
}"""


def zip_of(data):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packing:
        packing.writestr("solver/data", data)
    return archive.getvalue()


def send(page, data):
    page.wait_for_load_state()  # A click does not wait for the next page's scripts.
    page.get_by_label("Archive").set_input_files({"name": "solver.zip", "mimeType": "application/zip", "buffer": data})
    page.get_by_role("button", name="Publish").click()


def test_an_archive_is_published_through_a_break_and_its_old_version_removed(page, console, unique):
    page.goto("/packages")
    page.get_by_role("link", name="Publish", exact=True).click()
    page.get_by_label("Package", exact=True).fill("two words")
    send(page, zip_of(b"one"))
    expect(page.get_by_role("alert")).to_contain_text("name: must be")
    page.get_by_label("Package", exact=True).fill(name := unique("solver"))
    send(page, b"some text")
    expect(page.locator("#id_archive_error")).to_contain_text("not a tar archive")

    page.route("**/publish/*offset=4000000", lambda route: route.abort(), times=1)
    send(page, zip_of(os.urandom(4_500_000)))
    expect(page.get_by_text(f"Published {name}@1.")).to_be_visible()
    console.admin.submit(["test", "-s", f"{name}/data"], packages=[name])
    expect(page.locator("#jobs")).to_contain_text("completed")

    page.get_by_role("link", name="Publish a version").click()
    send(page, zip_of(b"two"))
    page.locator("#versions").get_by_role("button", name="Remove").click()
    page.get_by_role("button", name="Remove it").click()
    expect(page.locator("#versions tbody tr")).to_have_count(1)
    assert [each.version for each in console.admin.package_versions(name)] == ["2"]


def test_a_folder_is_published_as_grid_would_publish_it(page, console, workspace, unique):
    files = {"bin/solve": "#!/bin/sh\n", "empty": "", f"dätä/{'long ' * 40}name": "x" * 513}
    files |= {f"lengths/{'n' * count}": "" for count in range(70, 85)}  # A pax record's length gains a digit.
    for name, text in (files | {".git/config": "secret", "env/pyvenv.cfg": "", "env/lib/a": ""}).items():
        (path := workspace / "build" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (workspace / "build/bin/solve").chmod(0o755)
    (workspace / "build/.gridignore").write_text("empty")
    page.goto("/publish")
    page.get_by_label("Package", exact=True).fill(name := unique("solver"))
    page.get_by_role("button", name="Publish").click()
    expect(page.get_by_role("alert")).to_have_text("Choose an archive or a folder.")
    page.get_by_label("Or a folder").set_input_files(workspace / "build")
    page.get_by_role("button", name="Publish").click()
    expect(page.get_by_role("alert")).to_contain_text(".gridignore")

    (workspace / "build/.gridignore").unlink()
    page.get_by_label("Or a folder").set_input_files(workspace / "build")
    page.get_by_role("button", name="Publish").click()
    expect(page.get_by_text(f"Published {name}@1.")).to_be_visible()
    again = console.admin.publish(name, workspace / "build")
    assert (again.version, again.files, again.is_new) == ("1", len(files), False)


def test_the_pages_digest_is_right_at_every_edge_of_a_block(page):
    sizes = [0, 1, 55, 56, 63, 64, 65, 119, 120, 4 * 1024**2, 4 * 1024**2 + 60]
    page.goto("/publish")
    assert page.evaluate(DIGESTS, sizes) == [hashlib.sha256(b"x" * size).hexdigest() for size in sizes]


def test_a_watched_repositorys_commits_appear_as_they_are_found(page, need, workspace, unique):
    source = Repository(need("git"), workspace / "source")
    page.goto("/packages")
    page.get_by_role("link", name="Watch a repository").click()
    page.get_by_label("Package", exact=True).fill(unique("tools"))
    page.get_by_label("Repository").fill(source.url)
    page.get_by_role("button", name="Watch").click()
    expect(page.locator("#git-error")).to_contain_text("no commit")

    label = source.commit({"run": "one"})
    page.get_by_role("button", name="Check now").click()
    expect(page.locator("#versions")).to_contain_text(label)
    expect(page.locator("#git-error")).to_have_count(0)
    page.get_by_role("button", name="Stop", exact=True).click()
    page.get_by_role("button", name="Stop watching").click()
    expect(page.get_by_role("link", name="Publish a version")).to_be_visible()
