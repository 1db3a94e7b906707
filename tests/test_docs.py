import doctest
import importlib.util
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from conftest import ROOT, SOURCES, cli

from gengrad.studies import STUDIES, command, configure
from gengrad.support import fields_of, learners

PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
TEXT = "\n".join(PAGES[path] for path in sorted(PAGES))


@pytest.mark.parametrize("code", re.findall(r"```python\n(.*?)```", TEXT, re.S), ids=len)
def test_the_python_examples_hold_their_assertions(code):
    assert "assert " in code
    exec(code, {"__name__": "__main__"})


def test_every_command_parses_and_its_settings_belong_to_its_study():
    commands = re.findall(r"(?:^|`)gengrad (run [a-z][^`\n#&]*)", TEXT, re.M)
    assert len(commands) > 20
    for line in commands:
        args = command.parse(shlex.split(line))
        if not args.study.endswith(".py"):
            study = configure(STUDIES[args.study], command.settings_in(args))
            needs_sb3 = getattr(study, "agent", "") == "ppo"
            if not needs_sb3 or importlib.util.find_spec("stable_baselines3"):
                study.described()


def test_links_lead_to_files_and_headings():
    for path, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (path.parent / name if name else path).read_text("utf-8")
            titles = re.findall(r"^#+ (.*)", re.sub("['?]", "", target), re.M)
            headings = [title.lower().replace(" ", "-") for title in titles]
            assert anchor in ["", *headings], (path.name, name, anchor)


def test_every_equation_has_a_function_with_a_doctest():
    names = re.findall(r"\| `(\w+)\.(\w+)` \|$", PAGES[ROOT / "docs/equations.md"], re.M)
    assert len(names) > 25
    for module, name in names:
        function = getattr(importlib.import_module(f"gengrad.{module}"), name)
        assert doctest.DocTestParser().get_examples(function.__doc__), name


@pytest.mark.parametrize("name", ["Config", "Recipe", "Regulation", "Control"])
def test_every_setting_of_a_learner_is_listed_with_its_default(name):
    for key, field in fields_of(getattr(learners, name)).items():
        default = list(field.default) if isinstance(field.default, tuple) else field.default
        assert key in ("steps", "device") or f"| `{key}` | `{default}` | {field.about.help}" in TEXT


def test_adding_a_study_touches_its_file_and_the_list():
    package = Path("site/gengrad")
    package.mkdir(parents=True)
    for path in SOURCES:
        (package / path.parent).mkdir(exist_ok=True)
        shutil.copy(ROOT / path, package / str(path).replace("gengrad", "__init__"))
    code = re.search(r'```python title="studies/gravity.py"\n(.*?)```', TEXT, re.S)[1]
    (package / "studies/gravity.py").write_text(code)
    catalogue = package / "studies/catalogue.py"
    text = catalogue.read_text().replace("    Hue,\n", "    Hue,\n    Gravity,\n")
    catalogue.write_text(
        text.replace("from .hue_pse", "from .gravity import Gravity\nfrom .hue_pse")
    )
    env = os.environ | {"PYTHONPATH": str(package.parent.resolve())}
    flags = "--values 5 500 --seeds 1 --steps 201 --json"
    done = cli("run", "gravity", *flags.split(), env=env)
    ((light, heavy), _) = json.loads(done.stdout)["returns"][0]
    assert light != heavy and "other gravities" in cli("list", env=env).stdout
