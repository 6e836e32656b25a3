"""Every error that rerank raises on purpose. Each message names the cause and the remedy."""

import importlib
from types import ModuleType


class RerankError(Exception):
    """Base class of rerank's errors."""


class InputError(RerankError, ValueError):
    """An argument, a hit, a record or a file cannot be used as given."""


class ConfigError(RerankError, ValueError):
    """A setting or a training config is wrong."""


class ModelError(RerankError):
    """A model cannot be found, loaded, run or trained."""


class BackendError(RerankError):
    """The index, or the server that holds it, failed or refused a request."""


class IndexNotFoundError(BackendError):
    """No index has the given name."""


class MissingExtraError(RerankError, ImportError):
    """A feature needs an optional dependency that is not installed."""


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module}, which cannot be imported ({error}). "
            f'In a clone of rerank, run: pip install ".[{extra}]"'
        ) from error
