"""The Dask backend for parallel work."""

from collections.abc import Iterator
from contextlib import contextmanager

from cellqc.core.errors import InvalidParameterError

_CONNECT_TIMEOUT_SECONDS = 10


@contextmanager
def use_cluster(scheduler_address: str | None) -> Iterator[None]:
    """Run `map_parallel` on the cluster within this context. Workers must see the same files at the same
    paths.
    """
    if scheduler_address is None:
        yield
        return
    from joblib import parallel_config

    try:
        from distributed import Client

        client = Client(scheduler_address, timeout=_CONNECT_TIMEOUT_SECONDS)
    except ImportError as error:
        raise InvalidParameterError(
            'Dask is not installed. In the CellQC folder, run: pip install ".[cluster]"'
        ) from error
    except (OSError, ValueError) as error:
        raise InvalidParameterError(
            f"No Dask scheduler answers at {scheduler_address}. Check the address, and that it is running."
        ) from error
    with client, parallel_config(backend="dask"):
        yield
