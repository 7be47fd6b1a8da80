from playwright.sync_api import expect

DROP = """files => {
    const dataTransfer = new DataTransfer();
    for (const [name, text] of Object.entries(files)) dataTransfer.items.add(new File([text], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""
CONDOR = "executable = /bin/echo\ntransfer_executable = false\narguments = river $(item)\nqueue from rivers.txt\n"


def test_a_dropped_file_is_explained_completed_edited_and_run(page):
    page.goto("/submit")
    page.evaluate(DROP, {"sweep.sub": CONDOR})
    expect(page.locator("#line-4")).to_contain_text("Refused")
    expect(page.get_by_label("Job file", exact=True)).to_have_value(CONDOR)

    page.locator("#files").set_input_files({"name": "rivers.txt", "mimeType": "text/plain", "buffer": b"ambel\n"})
    expect(page.locator("#verdict")).to_contain_text("/bin/echo river ambel")
    page.get_by_label("Job file", exact=True).fill(CONDOR.replace("river $", "stream $"))
    expect(page.locator("#verdict")).to_contain_text("/bin/echo stream ambel")

    page.get_by_role("button", name="Submit", exact=True).click()
    expect(page.locator(".output.stdout")).to_contain_text("stream ambel")


def test_a_folder_dropped_whole_is_the_one_to_submit_from(page, tmp_path):
    (tmp_path / "sweep.sub").write_text(CONDOR)
    (tmp_path / "rivers.txt").write_text("corrin\n")
    page.goto("/submit/file")
    devtools, data = (
        page.context.new_cdp_session(page),
        {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1},
    )
    for event in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": event, "x": 900, "y": 300, "data": data})
    expect(page.locator("#verdict")).to_contain_text("/bin/echo river corrin")
