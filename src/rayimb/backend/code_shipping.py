"""Serialization of users' parts for workers that cannot import the modules that define them.

Pickle stores a class or a function by reference, as the name of its module. `ship_by_value` makes cloudpickle
store the code itself for modules that are not installed packages. A worker that received code by value also
passes it on by value, so only the driver needs the context manager.
"""

import io
import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from ray import cloudpickle

from rayimb.errors import InputError, format_exception_message


@contextmanager
def ship_by_value(objects: Iterable[object]) -> Iterator[None]:
    """Pickle by value, inside the block, the users' modules on which `objects` depend."""
    with ExitStack() as stack:
        for value in objects:
            # `serialize_object` handles an object that cannot be pickled by value.
            with suppress(Exception):
                _ModuleRegisteringPickler(stack).dump(value)
        yield


@dataclass(frozen=True)
class SerializedObject[T]:
    """An object that a worker unpickles explicitly, so that an error fails only the calls that use it.

    `error_message` is set instead of `payload` if the object could not be pickled.
    """

    type_name: str
    payload: bytes = b""
    error_message: str | None = None

    def load(self) -> T:
        """Return a new copy of the object. Raise an `InputError` if it cannot be pickled or unpickled."""
        if self.error_message is not None:
            raise InputError(
                f"The {self.type_name} cannot be pickled for the workers. Remove the attribute that causes "
                f"this error: {self.error_message}"
            )
        try:
            return pickle.loads(self.payload)
        except ImportError as error:
            raise InputError(
                f"A worker cannot unpickle the {self.type_name}. Install its modules on every node. "
                f"{format_exception_message(error)}"
            ) from error


def serialize_object[T](value: T) -> SerializedObject[T]:
    """Pickle `value`, which must not contain object references. An error is deferred until `load`."""
    type_name = type(value).__name__
    with suppress(Exception):
        return SerializedObject(type_name, cloudpickle.dumps(value))
    try:
        # Code that uses an unpicklable global, such as a lock, still runs on nodes that can import it.
        with _ship_by_reference():
            return SerializedObject(type_name, cloudpickle.dumps(value))
    except Exception as error:
        return SerializedObject(type_name, error_message=format_exception_message(error))


@contextmanager
def _ship_by_reference() -> Iterator[None]:
    """Suspend `ship_by_value` inside the block."""
    with ExitStack() as stack:
        for name in cloudpickle.list_registry_pickle_by_value() & sys.modules.keys():
            cloudpickle.unregister_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.register_pickle_by_value, sys.modules[name])
        yield


class _ModuleRegisteringPickler(cloudpickle.Pickler):
    """Registers every user's module that it reaches for pickling by value, until `stack` closes.

    A module is registered before its code is pickled, so the traversal also reaches the modules that the code
    uses.
    """

    def __init__(self, stack: ExitStack) -> None:
        super().__init__(io.BytesIO())
        self._stack = stack

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            self._register_module(value.__name__)
        elif isinstance(value, type | FunctionType):
            self._register_module(value.__module__)
        return super().reducer_override(value)

    def _register_module(self, name: str) -> None:
        module = sys.modules.get(name)
        if module is None or name in cloudpickle.list_registry_pickle_by_value():
            return
        if is_user_module(module):
            cloudpickle.register_pickle_by_value(module)
            self._stack.callback(cloudpickle.unregister_pickle_by_value, module)


def is_user_module(module: ModuleType) -> bool:
    """Return whether `module` is source code outside rayimb, the standard library and installed packages."""
    package_name = module.__name__.partition(".")[0]
    # cloudpickle always pickles `__main__` by value.
    if package_name in ("rayimb", "__main__") or package_name in sys.stdlib_module_names:
        return False
    path = Path(getattr(module, "__file__", None) or "")
    if path.suffix != ".py" or {"site-packages", "dist-packages"} & set(path.parts):
        return False
    depth = module.__name__.count(".") + (path.name == "__init__.py")
    return depth >= len(path.parents) or not _is_installation_directory(path.parents[depth])


@cache
def _is_installation_directory(directory: Path) -> bool:
    """Return whether an installer has written packages to `directory`, as `pip install --target` does."""
    return any(directory.glob("*.dist-info"))
