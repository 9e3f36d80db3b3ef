from playwright.sync_api import expect

from cellqc.storage.workspace import Workspace


def test_welcome_page_opens_demo_that_survives_reload_and_shows_binary_images(page):
    page.goto("/")
    page.get_by_text("Crystallisation", exact=True).click()
    expect(page.get_by_text("crystals called non-crystals")).to_be_visible()
    page.get_by_role("button", name="Open the demo").click()
    expect(page.get_by_text("Synthetic demo", exact=True).first).to_be_visible()
    page.reload()
    page.get_by_role("button", name="synthetic_").first.click()
    expect(page.get_by_text("The three binary images")).to_be_visible()
    expect(page.get_by_text("percentile of green")).to_have_count(2)
    assert len(Workspace().list_projects().projects) == 1
