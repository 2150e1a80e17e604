import json

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def open_operation(page, name):
    block = page.locator(f"[id$='-{name}']")
    block.locator(".opblock-summary-control").click()
    block.get_by_role("button", name="Try it out").click()
    return block


def execute(block, status):
    block.get_by_role("button", name="Execute").click()
    shown = block.locator(".live-responses-table tbody")
    expect(shown.locator(".response-col_status")).to_contain_text(str(status))
    return json.loads(shown.locator(".highlight-code pre").text_content())


def test_swagger_ui_takes_a_key_runs_an_example_and_uploads_a_file(visit, api, key):
    page = visit("/docs", has_key=False, refused=[401])
    block = open_operation(page, "bayes_error")
    assert execute(block, 401)["code"] == "unauthorized"

    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").fill(key)
    page.locator(".modal-ux button.authorize").click()
    page.locator(".modal-ux button.btn-done").click()
    assert execute(block, 200) == api("/bayes-error", dataset="two_gaussians")

    block = open_operation(page, "upload_dataset")
    block.locator(".opblock-section-request-body select").first.select_option("multipart/form-data")
    content = b"grams,kind\n150,apple\n120,banana\n5,grape\n"
    file = {"name": "fruit.csv", "mimeType": "text/csv", "buffer": content}
    block.locator("input[type=file]").set_input_files(file)
    assert execute(block, 201)["classes"] == ["apple", "banana", "grape"]
