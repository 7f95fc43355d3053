"""The manual's samples run, its links lead somewhere, and the stubs match the binary."""

import ast
import doctest
import importlib
import re
import runpy
import subprocess
import sys
from pathlib import Path

import elliptope as el
import pytest
from optional import require, unavailable

ROOT = Path(__file__).parents[3]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
#: What samples may need beyond NumPy, directly or through elliptope.
EXTRAS = {"dask", "matplotlib", "pandas", "scipy", "torch", "tqdm", "xarray"}

DOCUMENTED = ast.Module | ast.ClassDef | ast.FunctionDef
PACKAGE = Path(el.__file__).parent
WITH_EXAMPLES = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted(PACKAGE.rglob("*.py"))
    if ">>>" in file.read_text(encoding="utf-8")
]


def read(page):
    return page.read_text(encoding="utf-8")


def samples(page):
    """The Python blocks, each padded so that a traceback has the page's line numbers."""
    text = read(page)
    blocks = (block for block in FENCE.finditer(text) if block[1] == "python")
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in blocks]


def prose(page):
    return FENCE.sub("", read(page))


def links(page):
    """The targets of the links and images that stay within the repository."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def name(page):
    return page.name


@pytest.fixture
def _headless(monkeypatch):
    """Figures open no window, and do not outlive the test."""
    monkeypatch.setenv("MPLBACKEND", "agg")
    if matplotlib := sys.modules.get("matplotlib"):
        matplotlib.use("agg")
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.mark.usefixtures("_headless")
@pytest.mark.parametrize("page", list(filter(samples, PAGES)), ids=name)
def test_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    try:
        for sample in samples(page):
            exec(compile(sample, str(page), "exec"), namespace)
    except ImportError as error:
        cause = error.__cause__ or error
        if not isinstance(cause, ModuleNotFoundError) or cause.name not in EXTRAS:
            raise
        unavailable(f"needs {cause.name}: {error}")


def test_quoted_errors_are_those_raised():
    blocks = (block[2] for page in PAGES for block in FENCE.finditer(read(page)))
    quotes = [block.removeprefix(">>> ") for block in blocks if block.startswith(">>> ")]
    assert quotes
    for quote in quotes:
        call, *lines = quote.splitlines()
        message = " ".join(lines).removeprefix("ValueError: ")
        with pytest.raises(ValueError, match=f"^{re.escape(message)}$"):
            eval(call)


def test_the_readme_links_to_every_page():
    linked = {ROOT / link for link in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) <= linked


def test_the_demos_fit_finds_the_truth(capsys):
    require("xarray")
    runpy.run_path(str(ROOT / "examples/demo.py"))["fit"]()
    for line in capsys.readouterr().out.splitlines()[-2:]:
        mean, deviation, truth, _ = map(float, line.split()[-4:])
        assert abs(mean - truth) < 5 * deviation < 0.3


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_resolve(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_crates_front_page_has_no_relative_links():
    assert links(ROOT / "docs/rust.md") == []


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples(module):
    module, runner = importlib.import_module(module), doctest.DocTestRunner()
    # Public classes name the package as their module, so doctest's own finder would miss them.
    source = read(Path(module.__file__))
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, DOCUMENTED) and (docstring := ast.get_docstring(node)):
            scope, line = vars(module) | {"el": el}, node.body[0].lineno - 1
            parsed = doctest.DocTestParser().get_doctest(
                docstring, scope, "", module.__file__, line
            )
            runner.run(parsed)
    assert (runner.failures, runner.tries) == (0, source.count(">>> "))


def python(*arguments, cwd):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.binary
def test_the_stubs_match_the_binary(tmp_path):
    require("mypy")
    python("-m", "mypy.stubtest", "elliptope._core", cwd=tmp_path)


def test_the_reference_has_every_public_name(tmp_path):
    for package in ("pdoc", "dask", "torch"):
        require(package)
    python("-W", "error", ROOT / "tools/reference.py", ".", cwd=tmp_path)
    for module in (el, el.constraints, el.dask, el.gpu, el.torch):
        page = read(tmp_path / f"{module.__name__.replace('.', '/')}.html")
        expected = set(module.__all__) - {"constraints"}
        for public in module.__all__:
            for base in getattr(getattr(module, public), "__mro__", ()):
                if base.__module__.startswith("elliptope"):
                    shown = (m for m in vars(base) if m == "__init__" or not m.startswith("_"))
                    expected |= {f"{public}.{member}" for member in shown}
        assert expected - set(re.findall(r' id="([\w.]+)"', page)) == set()
