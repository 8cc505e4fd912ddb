"""The HTML report in real browsers, opened from a file."""

import socket
from base64 import b64encode

import pytest

from replayer.protocols.reply import Error, Reply
from tests.diff.adapters import calling, record
from tests.diff.browsers import ENTER, ESCAPE, SHIFT, TAB, chromium, firefox
from tests.diff.pages import Page, png, write_pair

PROMPT = " ".join(f"word{number}" for number in range(600))
NAMES = ".conversation .name"
STATE = """[shown(".cause, .conversation, details[open], .folded").map(node => node.id || node.className), scrollY]"""
# Whether the element's first line can be seen, and lies below all that sticks to the top.
IS_IN_SIGHT = """(node => {
    const box = node.getClientRects()[0];
    const top = document.elementFromPoint(box.x + Math.min(box.width / 2, 20), box.y + 4);
    return node.contains(top) && box.y + 12 < innerHeight;
})"""


@pytest.fixture(scope="module", params=[chromium, firefox])
def browser(request, tmp_path_factory):
    """One is light and the other is dark."""
    with request.param(tmp_path_factory.mktemp("profile"), dark=request.param is firefox) as browser:
        browser.is_dark = request.param is firefox
        yield browser


def saved(folder):
    (folder / "report.html").write_text(Page.of_folders(folder).html, "utf-8")
    return folder / "report.html"


def conversation(*replies, **fields):
    return record("chat", [calling(), *(replies or [Reply("Sunny")])], edit=lambda body: body.update(fields))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    items = [{"text": "a"}], [{"text": "a", "type": "note"}]
    for number in range(12):
        old, new = conversation(items=items[0]), conversation(items=items[1], **{f"field_{number}": number})
        write_pair(folder, f"adapter/test_{number}.json", old, new)
    write_pair(folder, "limits.json", conversation(), conversation(Reply(error=Error(429))))
    write_pair(folder, "mention.json", conversation(), conversation(Reply("See prompt.json for hailstones")))
    write_pair(folder, "old_prompt.json", conversation(), conversation(Reply("Warm")))
    edited = PROMPT.replace("word300", "edited")
    write_pair(folder, "prompt.json", conversation(system=PROMPT), conversation(Reply("Cold"), system=edited))
    return saved(folder)


@pytest.mark.parametrize("size", [(1280, 720), (390, 700)])
@pytest.mark.slow
def test_the_first_screen_has_the_commonest_cause_of_each_kind(browser, report, size):
    browser.open(report, *size)
    firsts = ".cause:first-child"
    assert browser.texts(f"{firsts} code") == ["$.items[*].type", "status", "text"]
    assert browser.value(f"all('{firsts} .what').map({IS_IN_SIGHT})") == [True] * 3
    browser.click(".more")
    assert len(browser.texts(".cause[data-kind=request]")) == 14
    assert browser.texts("h1") == ["14 request changes, 1 provider change, 1 model change in 16 cassettes."]
    assert browser.texts(".kinds .count") == ["14", "1", "1"]


def test_a_checkbox_hides_its_causes_conversations_and_marks(browser, report):
    painted = "shown('ins, del').filter(node => getComputedStyle(node).backgroundColor != 'rgba(0, 0, 0, 0)')"
    browser.open(report)
    browser.value("all('.conversation').forEach(node => node.open = true)")
    assert set(browser.value(f"{painted}.map(node => node.dataset.kind)")) == {"request", "provider", "model"}
    browser.click("input[value=request]")
    browser.click("input[value=provider]")
    assert browser.texts(".cause code") == ["text"]
    assert browser.texts(NAMES) == ["mention.json", "old_prompt.json", "prompt.json"]
    assert set(browser.value(f"{painted}.map(node => node.dataset.kind)")) == {"model"}
    assert set(browser.texts("tr .badge")) == {"model"}
    assert browser.texts(".contents summary") == ["1 change"] * 3
    assert browser.texts("#found") == ["1 of 16 changes, 3 of 16 conversations"]


def test_a_cause_links_to_its_row_even_after_a_reload(browser, report):
    browser.open(report)
    browser.click(".cause[data-kind=provider] a")
    for _ in range(2):
        assert browser.texts(":target del, :target ins") == ["200", "429"]
        assert browser.value(f"{IS_IN_SIGHT}(all(':target')[0])")
        browser.reload()


@pytest.mark.slow
def test_search(browser, report):
    browser.open(report)
    browser.click(".cause summary")
    browser.value("(all('.conversation')[1].open = true, scrollTo(0, 150))")
    before = browser.value(STATE)
    browser.press("/PROMPT.json")
    assert browser.texts(NAMES) == ["prompt.json", "old_prompt.json", "mention.json"]
    assert browser.value(f"{IS_IN_SIGHT}(shown('.conversation[open] .name')[0])")
    browser.press(f"{ESCAPE}$.items[0].type")
    assert browser.texts(".cause code") == ["$.items[*].type"]
    assert len(browser.texts(NAMES)) == 12
    assert browser.texts("#found") == ["1 of 16 changes, 12 of 16 conversations"]
    browser.press(f"{ESCAPE}word149 word150")
    assert [fold.split()[-1] for fold in browser.texts(".folded")] == ["word287"] * 4
    browser.press(f"{ESCAPE}word299 edited")
    assert "word299 edited" in browser.value("[...CSS.highlights.get('found')].map(String)")
    # The list of changes quotes another of these answers.
    browser.press(f"{ESCAPE}cold")
    assert browser.texts("#found") == ["1 of 16 changes, 1 of 16 conversations"]
    browser.press(ESCAPE)
    assert browser.value(STATE) == before


@pytest.mark.slow
def test_search_finds_and_quotes_only_what_was_recorded_in_the_ticked_kinds(browser, report):
    browser.open(report)
    before = browser.texts(".cause .values")
    browser.press("/old_p")
    assert browser.texts(".cause .values span") == ['"Sunny"', '→ "Warm"']
    browser.press(ESCAPE)
    assert browser.texts(".cause .values") == before
    for words, found in {"turn 1": 0, "as bef": 0, '"type":"n': 12, '"field_3":3': 1, "cold": 1}.items():
        browser.press(ESCAPE + words)
        assert len(browser.texts(NAMES)) == found, words
    browser.click("input[value=model]")
    assert browser.texts(NAMES) == []


def test_back_escape_and_a_tick_keep_the_place(browser, report):
    link = "all('.cause[data-kind=provider] a')[0]"
    browser.open(report)
    browser.value(f"{link}.focus({{focusVisible: true}})")
    browser.press(f"/sunny{TAB}{TAB}{ESCAPE}")
    assert browser.value(f"document.activeElement == {link}")
    browser.press(ENTER)
    assert browser.value("document.activeElement.matches('tr:target')")
    browser.tell("browsingContext.traverseHistory", delta=-1)
    assert browser.value(f"drawn().then(() => document.activeElement == {link} && {IS_IN_SIGHT}({link}))")
    browser.press("/paris")
    row, top = "shown('.conversation[open] tr.heading')[8]", "getBoundingClientRect().top"
    before = browser.value(f"((window.row = {row}).scrollIntoView({{block: 'center'}}), row.{top})")
    browser.click("input[value=provider]")
    assert browser.value(f"row.{top}") == pytest.approx(before, abs=2)


@pytest.mark.slow
def test_a_phone_lands_on_the_mark_below_its_name_and_a_late_match_unfolds(browser, tmp_path):
    def asking(**fields):
        return record("chat", [Reply("Hi")], streamed=False, edit=lambda body: body.update(fields))

    tall = (asking(options={"first": n, **dict.fromkeys(PROMPT.split()[:150], 0), "last": n}) for n in (1, 2))
    write_pair(tmp_path, "tall.json", *tall)
    for number in range(11):
        write_pair(tmp_path, f"{number:02}.json", asking(system=PROMPT), asking(system=f"{PROMPT}!"))
    browser.open(saved(tmp_path), 390, 500)
    browser.value("all('.cause:nth-child(3) a')[0].click()")
    landed = f"all(':target del[title$=last], .conversation:has(:target) .name').map({IS_IN_SIGHT})"
    assert browser.value(landed) == [True] * 2
    browser.reload()
    assert browser.value(landed) == [True] * 2
    browser.press("/d300")
    browser.click(".conversation:not([open]) > summary")
    assert browser.texts(".conversation[open] .name")[10:] == ["10.json"]
    assert sum("word300" in fold for fold in browser.texts(".folded")) == 22


def test_a_tablet_breaks_no_word_of_a_heading(browser, tmp_path):
    old, new = conversation(), conversation(seed=1)
    for item in (*old.interactions, *new.interactions):
        item.request.url = f"https://generativelanguage.googleapis.com{item.request.url}"
    write_pair(tmp_path, "a.json", old, new)
    browser.open(saved(tmp_path), 768)
    broken = """all("h2, .heading td").flatMap(node => [...node.childNodes]).flatMap(text =>
        [...text.data?.matchAll(/\\w+/g) ?? []].filter(word => {
            const range = new Range();
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            return range.getBoundingClientRect().height > 25;
        }))"""
    assert browser.value(broken) == []


def test_a_phone_gives_values_its_whole_width(browser, report):
    browser.open(report, 390, 700)
    browser.value("all('details').forEach(node => node.open = true)")
    assert browser.value("document.documentElement.scrollWidth") <= 390
    assert min(browser.value("shown('td:has(ins, del)').map(node => node.offsetWidth)")) > 330


@pytest.mark.parametrize("width", [1280, 390])
@pytest.mark.slow
def test_the_keyboard_never_puts_focus_under_the_header(browser, report, width):
    browser.open(report, width, 400)
    browser.press(f"/word300{TAB}{ENTER}")
    assert browser.value("document.activeElement.matches('tr:target')")
    browser.press(TAB + ENTER)
    assert len(browser.texts(".folded")) == 1
    browser.value("(all('.unfold').at(-1).focus(), scrollTo(0, 1e6))")
    for _ in range(12):
        browser.press(TAB, holding=SHIFT)
        assert browser.value(f"{IS_IN_SIGHT}(document.activeElement)"), browser.value(
            "document.activeElement.outerHTML"
        )


def test_all_text_has_enough_contrast(browser, report):
    browser.open(report)
    browser.value("all('details').forEach(node => node.open = true)")
    page, least = browser.value("""(() => {
        const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
        const linear = part => part < 10.4 ? part / 3294.6 : ((part / 255 + 0.055) / 1.055) ** 2.4;
        const luminance = colours => {
            for (canvas.fillStyle of colours) canvas.fillRect(0, 0, 1, 1);
            const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(linear);
            return 0.2126 * r + 0.7152 * g + 0.0722 * b;
        };
        const behind = node => node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
        const ratios = shown("h1, .badge, code, .values, summary, th, td, ins, del, button").map(node => {
            const pair = [luminance(behind(node)), luminance([getComputedStyle(node).color])];
            return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
        });
        return [luminance(behind(document.body)), Math.min(...ratios)];
    })()""")
    assert (page < 0.1) == browser.is_dark
    assert least >= 4.5


def test_recorded_text_stays_text_and_images_show(browser, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.png"
        run = "document.title=1"
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" onload="{run}"><image href="{url}"/></svg>'
        text = f"""'" autofocus onfocus="{run}" ></td></script><img src="{url}"><script>{run}</script>{svg}"""
        images = [url, f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}", b64encode(png(9)).decode()]
        name = "' onclick='x' &amp; #a.json"
        write_pair(tmp_path, name, conversation(), conversation(Reply(text), images=images, **{text: 1}))
        browser.open(saved(tmp_path))
        assert browser.texts(NAMES) == [name]
        assert text in browser.texts("ins")
        assert browser.value("[document.title, document.scripts.length]") == ["Cassette changes", 1]
        assert browser.value("all('svg, [onfocus], [onclick], [autofocus], a:not([href^=\"#c-\"])').length") == 0
        assert set(browser.value("all('img').map(image => image.naturalWidth)")) == {3}
        assert "gradient" in browser.value("getComputedStyle(all('img')[0]).backgroundImage")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.fixture(scope="module")
def large_report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    old, new = (record("chat", [Reply(text)], streamed=False) for text in ("Sunny", "Warm"))
    for number in range(500):
        write_pair(folder, f"test_{number}.json", old, new)
    return saved(folder)


@pytest.mark.slow
def test_500_cassettes(browser, large_report):
    browser.open(large_report)
    assert browser.texts(".cause summary") == ["500 cassettes"]
    browser.press("/test_49")
    assert browser.texts(NAMES) == ["test_49.json", *(f"test_{number}.json" for number in range(490, 500))]
    browser.click(".cause a")
    assert browser.texts(".conversation:has(:target) .name") == ["test_49.json"]
    browser.click(".cause summary")
    assert len(browser.texts(".cause li")) == 500
    # The search had hidden this one.
    browser.click(".cause li:nth-child(300) a")
    assert browser.texts(":target ins") == ["Warm"]
    assert browser.value(f"{IS_IN_SIGHT}(all(':target')[0])")
