"""Building the object that a `_target_` in the settings names."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from plantbench.errors import InputError
from plantbench.imports import import_from_working_folder


def names_argument(function: Callable[..., Any], name: str) -> bool:
    return name in inspect.signature(function).parameters


class Target:
    """A class or function from the settings, with the arguments that stand beside it.

    Args:
        key: Where it is in the settings, such as `model`. Errors name it.
        config: The `_target_` and its arguments, which may have targets of their own.
    """

    def __init__(self, key: str, config: Mapping[str, Any]) -> None:
        from hydra.errors import InstantiationException  # Hydra is slow to import.
        from hydra.utils import instantiate

        if not isinstance(config, Mapping) or "_target_" not in config:
            raise InputError(f"{key} needs a class. Add {key}._target_=module.Class.")
        self.setting = f"{key}._target_={config['_target_']}"
        import_from_working_folder()
        try:
            self.function: partial[Any] = instantiate(dict(config), _convert_="all", _partial_=True)
        except InstantiationException as error:
            cause = str(error.__cause__ or error).splitlines()[0]
            raise InputError(f"{self.setting} cannot be imported ({cause}). Give it as module.Class.") from error

    def is_subclass(self, parent: type) -> bool:
        return isinstance(self.function.func, type) and issubclass(self.function.func, parent)

    def offer(self, **arguments: Any) -> Target:
        """Add those of the arguments that the target names and that the settings do not give."""
        named = {name: value for name, value in arguments.items() if names_argument(self.function.func, name)}
        self.function = partial(self.function.func, *self.function.args, **named | self.function.keywords)
        return self

    def check(self, *arguments: Any) -> None:
        """Refuse missing and unknown arguments, without building anything."""
        try:
            inspect.signature(self.function.func).bind(*self.function.args, *arguments, **self.function.keywords)
        except TypeError as error:
            raise self._refusal(error) from error

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return self.function(*arguments, **keywords)
        except (TypeError, ValueError, KeyError, ImportError) as error:
            raise self._refusal(error) from error

    def _refusal(self, error: Exception) -> InputError:
        return InputError(f"{self.setting} could not be built: {error}. See docs/extending.md.")
