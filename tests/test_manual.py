"""The manual's links lead somewhere, and its commands and programs run."""

import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest

from support.models import cli, draw_inputs, parse, save
from support.paths import BUILD, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "gimbal"
        cli(*arguments)


def run_c(code):
    command = ["cc", "-Wall", "-Werror", f"-I{ROOT}/include", "-xc", "-", "-o", "program"]
    linking = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lgimbal"]
    subprocess.run([*command, *linking], input=code, text=True, check=True)
    subprocess.run([os.path.abspath("program")], check=True, stdout=subprocess.DEVNULL)


RUNNERS = {"sh": run_commands, "python": lambda code: exec(code, {}), "c": run_c}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    model = parse((ROOT / "examples/classifier.onnxtxt").read_text())
    save(model, tmp_path / "model.onnx")
    np.savez("inputs.npz", **draw_inputs(model))
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language in RUNNERS:
            RUNNERS[language](code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_on_a_page_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.replace(" ", "-")) for h in headings]
