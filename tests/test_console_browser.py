import threading

import pytest
from console_site import HOSTILE, Analyst, copy_of_store, id_of, plant, plant_hostile, stored
from werkzeug.serving import make_server

from flowvane.console.app import create_app
from flowvane.wording import plain

ENTER, ESCAPE = "\ue007", "\ue00c"  # as WebDriver spells them
ROWS = "[...document.querySelectorAll('{} input[name=id]{}')].map(box => box.value)"


class Tab:
    def __init__(self, browser, analyst, url):
        self.browser, self.analyst, self.path, self.url = browser, analyst, analyst.path, url

    def open(self, path):
        self.browser.get(self.url + path)

    def value(self, script):
        return self.browser.execute_script(f"return {script}")

    def wait_for(self, script):
        from selenium.common import WebDriverException
        from selenium.webdriver.support.ui import WebDriverWait

        WebDriverWait(self.browser, 30, 0.05, [WebDriverException]).until(lambda _: self.value(script), script)

    def press(self, keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.browser).send_keys(keys).perform()

    def leave_by(self, keys):
        self.value("window.isOld = true")
        self.press(keys)
        self.wait_for("!window.isOld && document.readyState === 'complete'")

    def rows(self, row=".row", box=""):
        return self.value(ROWS.format(row, box))

    @property
    def text(self):
        return self.value("document.body.innerText")


@pytest.fixture
def tab(browser, tmp_path):
    analyst = Analyst(copy_of_store(tmp_path))
    server = make_server("127.0.0.1", 0, create_app(analyst.path), threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    tab = Tab(browser, analyst, f"http://127.0.0.1:{server.port}")
    try:
        browser.set_window_size(1366, 900)
        browser.get_log("browser")
        tab.open("/")
        tab.wait_for("document.activeElement.name === 'secret'")
        tab.leave_by(analyst.secret + ENTER)
        yield tab
        assert browser.get_log("browser") == []  # A breach of the content security policy would be here.
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
        browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})
        browser.get("about:blank")
        server.shutdown()
        server.server_close()


def test_morning_by_keyboard(tab):
    rows = tab.rows()
    tab.press(f"jxjxnjab, seen{ENTER}")
    assert tab.rows(box=":checked") == rows[1:3]
    tab.leave_by("a")
    assert [each.verdict.note for each in stored(tab.path, "attack")] == ["jab, seen"] * 2
    assert tab.rows(".cursor") == [rows[3]]
    tab.leave_by("u")
    assert tab.rows() == rows
    tab.leave_by(f"kk{ENTER}")
    tab.leave_by("a")
    assert [each.record["id"] for each in stored(tab.path, "attack")] == [rows[1]]
    assert tab.browser.current_url.endswith(rows[2])
    tab.press("?")
    assert "propose a rule" in tab.text
    tab.leave_by(f"{ESCAPE}/fontcache[.]example{ENTER}")
    assert "Who contacted it" in tab.text


def test_new_incident_arrives_and_leaves_the_work_as_it_was(tab):
    rows = tab.rows()
    tab.press("xjjnhalf a note")
    plant(tab.path, {"id": "late", "host": "10.9.0.1", "score": 30})
    tab.wait_for("document.querySelector('.arrived')")
    tab.press("!")
    assert tab.rows() == ["late", *rows]
    assert (tab.rows(box=":checked"), tab.rows(".cursor")) == ([rows[0]], [rows[2]])
    assert tab.value("document.querySelector('.note').value") == "half a note!"
    assert tab.value("document.querySelector('#count-inbox').textContent") == str(len(rows) + 1)


def test_expected_incident_becomes_a_wider_rule(tab):
    tab.open("/?name=notesync")
    tab.leave_by("e")
    assert "would have hidden 1 incident" in tab.text
    field = tab.browser.find_element("name", "text")
    field.clear()
    field.send_keys("beacon to notesync.example")
    tab.wait_for("document.body.innerText.includes('would have hidden 2 incidents')")
    tab.leave_by(ENTER)
    assert "2 incidents left the inbox" in tab.text
    tab.leave_by("u")
    assert not stored(tab.path, "hidden")


def test_verdict_and_the_way_back_need_no_script(tab):
    def click(selector):
        tab.browser.find_element("css selector", selector).click()

    tab.browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    tab.open("/")
    assert not tab.rows(".cursor")
    click(".row input")
    click(".note")
    tab.press(f"Enter gives no verdict{ENTER}")
    click("button.benign")
    tab.wait_for("document.querySelector('#message')")
    tab.open("/?view=benign")
    assert "Enter gives no verdict" in tab.text
    click(".why button")
    tab.wait_for("document.querySelector('#message')")
    assert len(stored(tab.path, "inbox")) == len(stored(tab.path))


def test_pages_fit_a_phone_and_hostile_names_do_nothing(tab, tmp_path):
    plant_hostile(tab.path)
    plant(tab.path, {"id": "long", "host": "2001:db8:1111:2222:3333:4444:5555:6666", "names": ["w" * 240 + ".example"]})
    phone = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    tab.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    saved = tmp_path / "saved.html"
    saved.write_text(tab.analyst.get("/incidents/bad2/save").html, encoding="utf-8")
    paths = ["/", "/incidents/bad2", "/incidents/long", f"/incidents/{id_of(tab.path, 'dns tunnel')}"]
    for url in [*(tab.url + path for path in [*paths, "/host?address=10.0.1.34"]), saved.as_uri()]:
        tab.browser.get(url)
        assert tab.value("document.documentElement.scrollWidth <= innerWidth"), url
        assert not tab.value("document.querySelector('#planted')")
    assert plain(HOSTILE) in tab.text
    assert tab.value("performance.getEntriesByType('resource').length") == 0
