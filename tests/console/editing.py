"""Reading and typing in the console's editor, which is no text area and draws only the lines in sight."""

from playwright.sync_api import expect

from tests.support.project import wait_for


def editor_of(page):
    return page.get_by_role("textbox", name="Rules", exact=True)


def rules_text(page):
    return page.evaluate("import('./static/editor.js').then((editor) => editor.text())")


def expect_rules(page, text):
    wait_for(lambda: rules_text(page) == text)


def type_rules(page, text):
    """Replace the whole text, as a paste would."""
    expect(editor_of(page)).to_be_visible()
    editor_of(page).press("ControlOrMeta+a")
    page.keyboard.insert_text(text)
    expect_rules(page, text)


def marked_line(page):
    return page.locator("#editor .cm-line:has(.cm-lintRange)")
