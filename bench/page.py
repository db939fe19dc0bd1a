"""Times the chat page in headless Chromium, with 1,000 saved chats, as it opens one of 200 messages."""

import argparse
import json
import shutil
import statistics
from pathlib import Path

from engines import COPPICE
from scaling import saved_chats, tiny_server, tiny_store
from selenium import webdriver

REPLY = r"""Step N: the roots are \( x = \frac{-b \pm \sqrt{b^2 - Nac}}{2a} \), and **so**

\[ \sum_{i=1}^{N} a_i b_i = N \]

```python
def roots_N(a, b, c):
    return [(-b + sign * (b * b - 4 * a * c) ** 0.5) / (2 * a) for sign in (1, -1)]
```
"""
# Notes when the frame after each step has been drawn, counted from the start of the navigation.
WATCH = """
const log = () => document.getElementById("log");
const steps = {
  "The chats are listed": () => document.getElementById("chats")?.children.length === 1000,
  "The messages are shown": () => log()?.children.length === 200,
  "The last is typeset": () => log()?.lastElementChild?.querySelector(".token"),
  "All are typeset": () => log()?.children[1]?.querySelector(".token"),
};
window.times = Promise.all(Object.entries(steps).map(([name, isDone]) => new Promise((resolve) => {
  const note = () => resolve([name, performance.now()]);
  const check = () => (isDone() ? setTimeout(note) : requestAnimationFrame(check));
  requestAnimationFrame(check);
})));
"""


def time_visits(url: str, repeats: int) -> list[dict[str, float]]:
    """With nothing cached. A first visit is left out, since the browser is still starting."""
    options = webdriver.ChromeOptions()
    for flag in ("--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"):
        options.add_argument(flag)
    visits = []
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": WATCH})
        for _ in range(repeats + 1):
            browser.get("about:blank")
            browser.execute_cdp_cmd("Network.clearBrowserCache", {})
            browser.get(f"{url}/#long")
            visits.append(dict(browser.execute_script("return times")))
    return visits[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=COPPICE)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tiny_store(options.program) as home, tiny_server(options.program, home) as (url, _):
        saved_chats(999, 0, home)
        turns = [(("user", f"And step {n}?"), ("assistant", REPLY.replace("N", str(n)))) for n in range(100)]
        messages = [{"role": role, "content": text} for turn in turns for role, text in turn]
        chat = {"version": 1, "revision": 1, "title": "Long", "messages": messages}
        (home / "chats/long.json").write_text(json.dumps(chat))
        visits = time_visits(url, options.repeats)
    for step in visits[0]:
        print(f"{step}: {statistics.median(visit[step] for visit in visits):.0f} ms")


if __name__ == "__main__":
    main()
