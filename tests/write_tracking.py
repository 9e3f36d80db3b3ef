"""Finding which write services open database transactions."""

import traceback
from contextlib import contextmanager
from unittest.mock import patch

from cellqc.services.writes import get_active_write_service
from cellqc.storage.database import Database


@contextmanager
def record_write_services():
    """Yield the set of services that write within the block. A write outside any service adds its stack trace."""
    service_names, open_transaction = set(), Database.transaction

    def record_transaction(database):
        service_names.add(get_active_write_service() or "".join(traceback.format_stack(limit=6)))
        return open_transaction(database)

    with patch.object(Database, "transaction", record_transaction):
        yield service_names
