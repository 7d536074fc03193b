import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from fuseone.shipped import POLICIES
from tests.support.servers import FUSEONE, REPOSITORY, free_port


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
    for page in [*REPOSITORY.glob("*.md"), *pages]:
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


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)


def test_the_tutorial_prints_what_it_shows(install):
    installation = install()
    script = "".join(blocks("docs/tutorial.md", "sh")).replace("8400", str(free_port()))
    env = installation.env | {"PATH": f"{Path(FUSEONE).parent}:{os.environ['PATH']}"}

    ran = subprocess.run(
        ["bash", "-e", "-c", f"trap 'kill $! 2>/dev/null || true' EXIT\n{script}"],
        cwd=installation.folder,
        env=env,
        capture_output=True,
        text=True,
    )

    assert ran.returncode == 0, ran.stderr
    shown = "".join(blocks("docs/tutorial.md", "text")).splitlines()
    assert [line for line in shown if line not in ran.stdout] == []


def test_the_contributors_check_works_with_one_line_of_registration(tmp_path):
    for package in ("fuseone", "tests/support"):
        shutil.copytree(REPOSITORY / package, tmp_path / package)
    check, test = blocks("docs/contributing/extending.md", "python")
    (tmp_path / "fuseone/gate/checks/size.py").write_text(check)
    registry = tmp_path / "fuseone/gate/checks/registry.py"
    registry.write_text(registry.read_text().replace("_MODULES = (", '_MODULES = ("size",'))
    program = f"{test}\ntest_a_very_large_write_needs_a_person()"

    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)

    assert ran.returncode == 0, ran.stderr
