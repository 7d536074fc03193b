import json
import os
import re
import subprocess

from fuseone.shipped import POLICIES
from tests.support.servers import REPOSITORY


def test_the_readmes_first_decision_is_what_it_shows(install):
    readme = (REPOSITORY / "README.md").read_text()
    script = re.search(r"```sh\n(gate\(\).*?)```", readme, re.DOTALL)[1]
    shown = json.loads(re.search(r"```json\n(.*?)```", readme, re.DOTALL)[1])
    installation = install(POLICIES / "starter")
    env = {
        "FUSEONE_URL": installation.serve().url,
        "FUSEONE_TOKEN": installation.token("bot", "integrator"),
    }

    printed = subprocess.run(
        ["sh", "-c", script], env=os.environ | env, capture_output=True, text=True
    ).stdout

    assert json.loads(printed.splitlines()[-1]).items() >= shown.items()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_every_page_is_in_the_readme():
    pages = sorted((REPOSITORY / "docs").rglob("*.md"))
    broken = []
    for page in [REPOSITORY / "README.md", *pages]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")

    assert broken == []
    assert [
        page.name
        for page in pages
        if str(page.relative_to(REPOSITORY)) not in (REPOSITORY / "README.md").read_text()
    ] == []
