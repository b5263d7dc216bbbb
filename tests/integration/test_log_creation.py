from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine, inspect, text

from graphtsc.adapters.sql.database import REVISION, Database, DatabaseError


def reflect_schema(connection):
    """Each view's query, and each table's columns, keys and indexes with their names."""
    inspector = inspect(connection)
    views = {view: inspector.get_view_definition(view).split() for view in inspector.get_view_names()}
    return views | {
        table: (
            sorted(map(repr, inspector.get_columns(table))),
            sorted(map(repr, inspector.get_foreign_keys(table))),
            sorted(map(repr, inspector.get_indexes(table))),
            inspector.get_pk_constraint(table)["constrained_columns"],
        )
        for table in inspector.get_table_names()
    }


def create_test_engine(url):
    return create_engine(url if "://" in url else f"sqlite:///{url}")


def test_a_new_log_has_the_schema_that_the_migrations_produce(database_url, request):
    other_url = request.getfixturevalue("postgres_server").create_database() if "://" in database_url else "other.db"
    (config := Config()).set_main_option("script_location", "graphtsc.migrations:.")
    with (engine := create_test_engine(other_url)).begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
        expected = reflect_schema(connection)
    engine.dispose()
    with Database(database_url, create=True) as database, database.begin() as connection:
        assert reflect_schema(connection) == expected


def test_concurrent_connections_create_the_schema_once(postgres_server):
    def read_revisions(url):
        with Database(url, create=True) as database, database.begin() as connection:
            return connection.scalars(text("SELECT version_num FROM graphtsc_version")).all()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(read_revisions, [postgres_server.create_database()] * 4)) == [[REVISION]] * 4


def test_a_table_name_in_use_fails_the_creation_and_leaves_the_database_unchanged(database_url):
    with (engine := create_test_engine(database_url)).begin() as connection:
        connection.execute(text("CREATE TABLE transitions (name TEXT)"))
    with pytest.raises(DatabaseError, match="already exists"):
        Database(database_url, create=True)
    assert inspect(engine).get_table_names() == ["transitions"]
    engine.dispose()
