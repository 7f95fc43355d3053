"""Build the API reference from the docstrings: `python tools/reference.py site`.

It needs pdoc and the extras. Left to itself, pdoc omits whatever a class inherits from a private
base, constructors included, and spells out every type alias.
"""

import argparse
import importlib
import warnings
from pathlib import Path

import pdoc.doc
import pdoc.render

MODULES = ["elliptope", *(f"elliptope.{name}" for name in ("constraints", "dask", "gpu", "torch"))]


class AsWritten(str):
    """An annotation that shows as it does in the source."""

    __repr__ = str.__str__


def as_written(annotation, *context):
    annotation = getattr(annotation, "__forward_arg__", annotation)
    return AsWritten(annotation) if isinstance(annotation, str) else annotation


def is_ours(module):
    return module.partition(".")[0] == "elliptope"


def flatten(cls):
    """Show all that a class has from this package as its own, and only its public bases."""
    members = [member for member in cls.members.values() if is_ours(member.taken_from[0])]
    cls.own_members = sorted(members, key=lambda m: (m.name != "__init__", m.kind, m.name))
    cls.inherited_members = {}
    base = next(base for base in cls.obj.__mro__[1:] if "._" not in base.__module__)
    module, name = base.__module__, base.__name__
    cls.bases = [] if module == "builtins" else [(module, name, f"{module}.{name}")]


def build(directory):
    # pdoc finds no source under a class's public module, and so cannot place private attributes.
    warnings.filterwarnings("ignore", r"Cannot determine where [\w.]+\._\w+ is")
    # Aliases such as Rng exist only for type checkers, and read better than what they stand for.
    pdoc.doc.safe_eval_type = as_written
    pdoc.doc.resolve_annotations = lambda annotations, *context: {
        name: as_written(annotation) for name, annotation in annotations.items()
    }
    pdoc.render.configure(docformat="google", show_source=False)
    modules = {name: pdoc.doc.Module(importlib.import_module(name)) for name in MODULES}
    for module in modules.values():
        for cls in module.classes:
            flatten(cls)

    pages = {
        f"{name.replace('.', '/')}.html": pdoc.render.html_module(module, modules)
        for name, module in modules.items()
    }
    pages["index.html"] = pdoc.render.html_index(modules)
    pages["search.js"] = pdoc.render.search_index(modules)
    for name, text in pages.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    build(parser.parse_args().directory)
