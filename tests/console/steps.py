"""What a user does on the console's pages, and where they look."""

from playwright.sync_api import expect

from tests.support.wire import MALO

MONDAYS_PAGE = f"location/{MALO}?from=2025-07-07&to=2025-07-07"


def panel(page, title):
    return page.get_by_role("region", name=title, exact=True)


def figure(page, name):
    return page.locator(".figure", has=page.get_by_text(name, exact=True))


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def preview(page, **fields):
    """Fills in the open dialog, by label, and gives it with its preview."""
    dialog = page.get_by_role("dialog")
    for label, text in fields.items():
        dialog.get_by_label(label.replace("_", " ")).fill(text)
    button(dialog, "Preview").click()
    expect(dialog).to_contain_text("nothing is stored yet")
    return dialog


def confirm(dialog):
    button(dialog, "Confirm").click()
    expect(dialog).to_have_count(0)
