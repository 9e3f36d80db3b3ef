from playwright.sync_api import expect

from cellqc.core.logging import LOG_FILE_NAME


def test_projects_page_logs_each_change_with_the_acting_user(page, workspace_path):
    page.goto("/?by=Ada")
    page.get_by_label("Project name").press_sequentially("First")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Start the project").click()
    expect(page.get_by_role("heading", name="Classify")).to_be_visible()
    page.get_by_role("link", name="Projects").click()
    page.get_by_role("button", name="Rename").click()
    page.get_by_label("New name").press("End")
    page.keyboard.type(" plate")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="First plate")).to_be_visible()
    expect(page.get_by_role("combobox", name="Project")).to_have_value("First plate")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Yes, delete this project").click()
    expect(page.get_by_text("Welcome to CellQC")).to_be_visible()
    log_text = (workspace_path / LOG_FILE_NAME).read_text(encoding="utf-8")
    for service_name in ("create_project_from_template", "rename_project", "delete_project"):
        assert log_text.count(f"{service_name} by 'Ada'") == 1
