"""Building the object that a config names by `_target_`."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from hydra.utils import get_object

from facenet3d.core.errors import UsageError
from facenet3d.settings.structured import checked_arguments, parameters_of

TARGET, _PARTIAL = "_target_", "_partial_"


def names_code(value: object) -> bool:
    if isinstance(value, Mapping):
        return TARGET in value or any(map(names_code, value.values()))
    return isinstance(value, list) and any(map(names_code, value))


def _with_objects(value: Any, key: str) -> Any:
    if isinstance(value, Mapping):
        return build(value, key) if TARGET in value else {k: _with_objects(v, f"{key}.{k}") for k, v in value.items()}
    return [_with_objects(each, key) for each in value] if isinstance(value, list) else value


def factory(config: Any, key: str, **defaults: Any) -> partial:
    """The target with the config's arguments, checked by its annotations, and those of `defaults` that it takes."""
    if not (isinstance(config, Mapping) and isinstance(config.get(TARGET), str)):
        raise UsageError(f"the config of {key} must name its class, as in `{TARGET}: my_module.MyClass`")
    logging.getLogger("hydra.utils").disabled = True  # It would say the same before we do.
    try:
        target = get_object(config[TARGET])
    except (ImportError, ValueError) as error:
        raise UsageError(
            f"{key}: {config[TARGET]} cannot be imported ({error.__cause__ or error}). "
            "Its module must be installed, or lie in the folder of --config-dir or in the current one"
        ) from error
    if not callable(target):
        raise UsageError(f"{key}: {config[TARGET]} is no class or function")
    values = {k: _with_objects(v, f"{key}.{k}") for k, v in config.items() if k not in (TARGET, _PARTIAL)}
    taken = {name: value for name, value in defaults.items() if name in parameters_of(target)}
    return partial(target, **taken | checked_arguments(target, values, key))


def made(make: Callable[..., Any], key: str, *arguments: Any, **keywords: Any) -> Any:
    """What a constructor refuses is a wrong setting."""
    try:
        return make(*arguments, **keywords)
    except UsageError:
        raise
    except (TypeError, ValueError) as error:
        raise UsageError(f"{key} cannot be used: {error}") from error


def build(config: Any, key: str, **defaults: Any) -> Any:
    """With `_partial_: true` the target is a function, and the config holds some of its arguments."""
    make = factory(config, key, **defaults)
    return make if config.get(_PARTIAL) else made(make, key)
