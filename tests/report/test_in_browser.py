import pytest

from assay.report import write_report
from tests.ledger.helpers import hours
from tests.report.example import MARKUP, fill

pytestmark = pytest.mark.stack


@pytest.fixture
def page(browser, local_ledger, tmp_path):
    fill(local_ledger)
    write_report(local_ledger, tmp_path / "report.html", hours(0))
    page = browser.new_page(viewport={"width": 1200, "height": 800})
    noise = []
    page.on("request", lambda request: noise.append(request.url))
    page.on("console", lambda message: noise.append(message.text))
    page.goto((tmp_path / "report.html").as_uri())
    yield page
    page.close()
    assert noise == [(tmp_path / "report.html").as_uri()]


def test_the_first_screen_says_what_is_wrong_and_whose_it_is(page):
    assert page.inner_text("h1") == "2 of 4 tables need attention"
    blocked, stale = page.locator("#attention article").all()
    assert all(words in blocked.inner_text() for words in ("orders", "Blocked", "team:sales", "30 of 100 rows"))
    assert all(words in stale.inner_text() for words in ("users", "Stale", "ana@x.io"))
    assert stale.bounding_box()["y"] + stale.bounding_box()["height"] < 800
    blocked.get_by_role("link", name="orders").click()
    assert page.inner_text(":target h2") == "orders"


def test_a_table_shows_its_calendar_band_sample_and_quarantine(page):
    orders = page.locator("#table-orders")
    assert orders.locator(".calendar td[title]").count() == 60
    assert orders.locator(".calendar td.blocked").get_attribute("title").startswith("2024-02-09: Blocked")
    band, outlier = (orders.locator(f"figure {part}").evaluate("p => p.getBBox().y") for part in (".band", ".dots"))
    assert outlier > band + orders.locator(".band").evaluate("p => p.getBBox().height")
    assert orders.locator(".sample td").all_inner_texts() == ["NULL", "Oslo"]
    assert "118 rows quarantined" in orders.inner_text()


def test_data_stays_text(page):
    page.locator("#overview").get_by_role("link", name=MARKUP).click()
    page.click(":target summary")
    assert page.locator(":target :is(h2, .owner, .sample th, .sample td, pre)").all_inner_texts() == [MARKUP] * 5
    assert page.locator("script, img").count() == 0


def test_it_follows_the_colour_scheme_and_fits_a_phone(page):
    def brightness(colour):
        return int(page.evaluate(f"getComputedStyle(document.body).{colour}").split(",")[1])

    assert brightness("backgroundColor") > 200 > 60 > brightness("color")
    page.emulate_media(color_scheme="dark")
    assert brightness("color") > 200 > 60 > brightness("backgroundColor")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375
