"""Writes rows to PostgreSQL, through a pool of two connections."""

import os
import time

from psycopg_pool import AsyncConnectionPool

from functions.services.server import serve

# The check replaces a connection that the server dropped while the sandbox was frozen.
pool = AsyncConnectionPool(
    os.environ["DATABASE_URL"], min_size=2, open=False, check=AsyncConnectionPool.check_connection
)


def compute(seconds: float) -> None:
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


async def ready() -> None:
    await pool.open(wait=True, timeout=120)


async def add(entry: str, spin: str = "0") -> int:
    """Computes for `spin` seconds inside the transaction. Gives the server's process id."""
    async with pool.connection(timeout=120) as connection:
        await connection.execute("INSERT INTO ledger SELECT %s FROM pg_sleep(0.02)", [entry])
        compute(float(spin) * 0.1)
        print(f"computing {entry}")
        compute(float(spin) * 0.9)
        return int(connection.info.backend_pid)


serve(ready, add)
