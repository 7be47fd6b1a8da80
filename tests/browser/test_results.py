from playwright.sync_api import expect

from tests.relay import Relay
from tests.storage.conftest import files_in


def saved(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.suggested_filename, download.value.path().read_bytes()


def test_results_appear_download_and_are_deleted(page, console):
    script = "mkdir out; echo $GRID_TASK_INDEX > 'out/<b>é.html'"
    job = console.admin.submit(script=script, outputs=["out"], task_count=2, hold=True)
    page.goto(f"/jobs/{job.id}")
    results = page.locator("#results")
    expect(results).to_contain_text("appear here when it ends")
    console.admin.release(job.id)
    expect(results).to_contain_text("Download all: 2 tasks")
    assert saved(page, results.get_by_role("link", name="out/<b>é.html"))[1] == b"0\n"
    name, archive = saved(page, results.get_by_role("link", name="Download all"))
    assert name == f"job-{job.id}-results.tar"
    assert files_in(archive)[f"job-{job.id}/task-1/out/<b>é.html"] == b"1\n"

    results.get_by_role("link", name="Kept until").click()
    page.locator(f"#job-{job.id}").get_by_role("button", name="Delete", exact=True).click()
    page.get_by_role("button", name="Delete files").click()
    expect(page.get_by_text(f"The files of job {job.id} were deleted.")).to_be_visible()
    page.goto(f"/jobs/{job.id}")
    expect(results).to_contain_text("The results were deleted on")


def test_the_browser_resumes_a_broken_download(page, console):
    job = console.admin.wait(console.admin.submit(script="seq 3000000 > numbers", outputs=["numbers"]).id)
    result = console.admin.results(job.id).items[0]
    with Relay(console.port, bytes_per_connection=9_000_000) as relay:
        page.goto(f"{relay.url}/jobs/{job.id}")
        _, data = saved(page, page.locator("#results").get_by_role("link", name="numbers"))
        page.goto("about:blank")
    assert relay.breaks >= 2
    assert data == b"".join(console.admin.read_result(job.id, result.id))


def test_an_admin_sets_a_quota(page, console, unique):
    name = console.admin.add_user(unique("a")).name
    page.goto(f"/storage?user={name}")
    page.get_by_label(f"Quota of {name}").fill("0")
    page.get_by_role("button", name="Set quota").click()
    expect(page.locator("#full")).to_contain_text("The quota is used up")
    assert console.admin.storage(name).quota == 0
