"""Imported by the fork server alone: the work that every `fuseone` process would do alike."""

import gc
import pkgutil
from contextlib import suppress
from functools import cache
from importlib import import_module

from jinja2 import TemplateError

_PACKAGES = ("fuseone.cli.commands", "fuseone.service.jobs")
_MODULES = (
    "alembic.command",
    "fuseone.cli.verify_database",
    "genai_prices.data",
    "pytest",  # a child imports its parent's main module
    "tests.support.forking",
    "uvicorn.lifespan.on",
    "uvloop",
)


def _import_the_product():
    for name in _MODULES:
        import_module(name)
    for package in _PACKAGES:
        for module in pkgutil.iter_modules(import_module(package).__path__):
            import_module(f"{package}.{module.name}")


def _build_the_application():
    from fuseone.console.rendering import _templates
    from fuseone.server import app

    app.create_app = cache(app.create_app)
    app.create_app()
    for name in _templates.list_templates(["html"]):
        with suppress(TemplateError):  # the evidence report's has an environment of its own
            _templates.get_template(name)


gc.disable()
_import_the_product()
_build_the_application()
gc.freeze()  # a collection in a child would copy every page that it looked at
gc.enable()
