"""What the page says after a save that changes values."""

from playwright.sync_api import expect

from tests.console.test_trying import RULES, Shop, crawl


def test_a_save_names_the_field_that_gives_other_values(serve, project, open_console):
    run, _ = crawl(project, serve(Shop()))
    page = open_console(run)
    page.get_by_role("link", name="Rules").click()
    expect(page.locator("#rule-name")).to_have_value("shop.yaml")
    expect(page.get_by_text("Listing:").first).to_be_visible()
    edited = RULES.replace("title: {text: h1}", "title: {text: .user}")
    page.evaluate("text => import('./static/rules.js').then(rules => rules.setText(text))", edited)
    page.locator("#save").click()
    expect(page.locator("#rule-note")).to_contain_text("Saved shop.yaml. Other values now come from Product.title.")
