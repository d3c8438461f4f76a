"""Runs the real Keystone on a copy of the template database."""

import json
import shutil
import sqlite3
import sys
import threading
from contextlib import closing
from pathlib import Path

import keystone.conf
from keystone.server.flask import core
from werkzeug.serving import make_server

from keystone_config import write_config
from keystone_openid import OpenIdGuard
from procedures import with_controls


def copy_database(template: str, database: Path, catalog: dict[str, str]) -> None:
    shutil.copyfile(template, database)
    with closing(sqlite3.connect(database)) as connection, connection:
        # Keystone leaves some reads open until Python collects them. In any other mode they would lock writers out.
        connection.execute("PRAGMA journal_mode = WAL")
        for service_type, url in catalog.items():
            connection.execute("UPDATE endpoint SET url = ? WHERE url = ?", (url, service_type))


def one_at_a_time(application):
    """SQLite fails, rather than waits, when two transactions both go from reading to writing."""
    lock = threading.Lock()

    def serialized(environ, start_response):
        with lock:
            return application(environ, start_response)

    return serialized


def set_token_lifetime(seconds: int) -> None:
    keystone.conf.CONF.set_override("expiration", seconds, group="token")


def main() -> None:
    settings = json.loads(sys.argv[1])
    directory = Path(settings["dir"])
    config = write_config(directory)
    copy_database(settings["template"], directory / "keystone.db", settings["catalog"])
    application = OpenIdGuard(one_at_a_time(core.initialize_application("public", config_files=[str(config)])))
    controls = {"set_token_lifetime": set_token_lifetime, "trust_identity_provider": application.trust}
    make_server("127.0.0.1", settings["port"], with_controls(application, controls), threaded=True).serve_forever()


if __name__ == "__main__":
    main()
