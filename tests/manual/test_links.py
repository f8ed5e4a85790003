"""The manual's links lead somewhere, and every page can be reached."""

from urllib.parse import unquote, urlsplit

from tests.manual.pages import PAGES, ROOT, anchors, links


def targets(page):
    """The file and the anchor of each link within the project."""
    for link in map(urlsplit, links(page)):
        if not link.scheme:
            file = (ROOT / page).parent / link.path if link.path else ROOT / page
            yield file.resolve(), unquote(link.fragment)


def test_every_link_leads_to_its_file_and_heading():
    broken = [
        f"{page}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in targets(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]

    assert broken == []


def test_a_link_leads_to_every_page():
    linked = {
        file for page in PAGES for file, _ in targets(page) if file != (ROOT / page).resolve()
    }

    assert {page for page in PAGES if (ROOT / page).resolve() not in linked} <= {"README.md"}
