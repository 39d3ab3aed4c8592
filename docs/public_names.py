"""Tell the API reference that a package's public names are those that its stub imports."""

from importlib import import_module

import griffe


class PublicNames(griffe.Extension):
    def on_package(self, *, pkg, **_):
        for module in pkg, *pkg.modules.values():
            if module.filepath.with_name("__init__.pyi").exists() and module.is_init_module:
                module.exports = import_module(module.path).__all__
