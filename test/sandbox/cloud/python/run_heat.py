"""Runs the real Heat API and engine in one process, joined by an in-memory message transport."""

from oslo_service import backend

backend.init_backend(backend.BackendType.THREADING)  # Before any of Heat is imported.

import json
import sys
from pathlib import Path

from heat.common import config, messaging
from heat.db import api as database
from heat.db import models
from heat.engine import service
from heat.rpc import api as rpc
from oslo_config import cfg
from oslo_log import log
from sqlalchemy import event
from werkzeug.serving import make_server


def write_config(directory: Path, auth_url: str, admin: dict, domain_id: str) -> Path:
    login = f"""auth_url = {auth_url}
auth_type = password
username = {admin["username"]}
password = {admin["password"]}
user_domain_id = default"""
    path = directory / "heat.conf"
    path.write_text(f"""
[DEFAULT]
host = localhost
use_stderr = true
transport_url = fake://
auth_encryption_key = only-for-a-sandbox-on-loopback-0
plugin_dirs = {directory / "plugins"}
environment_dir = {directory / "environments"}
template_dir = {directory / "templates"}
stack_user_domain_id = {domain_id}
stack_domain_admin = {admin["username"]}
stack_domain_admin_password = {admin["password"]}
[paste_deploy]
api_paste_config = {Path(sys.prefix) / "etc/heat/api-paste.ini"}
[database]
connection = sqlite:///{directory / "heat.db"}?timeout=60
sqlite_synchronous = false
[cache]
enabled = true
backend = dogpile.cache.memory
[oslo_messaging_notifications]
driver = noop
[trustee]
{login}
[keystone_authtoken]
{login}
www_authenticate_uri = {auth_url}
project_name = {admin["projectName"]}
project_domain_id = default
service_token_roles_required = true
""")
    return path


def create_database() -> None:
    engine = database.get_engine()

    # SQLite fails, rather than waits, when two transactions both go from reading to writing. Heat's workers
    # guard their rows by compare-and-swap, so each statement can stand alone.
    @event.listens_for(engine, "before_cursor_execute", retval=True)
    def without_transactions(_connection, _cursor, statement, parameters, _context, _many):
        return ("SELECT 1" if statement == "BEGIN" else statement), parameters

    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    models.BASE.metadata.create_all(engine)


def main() -> None:
    settings = json.loads(sys.argv[1])
    path = write_config(Path(settings["dir"]), settings["authUrl"], settings["admin"], settings["domainId"])
    log.register_options(cfg.CONF)
    cfg.CONF([], project="heat", prog="heat-api", default_config_files=[str(path)], default_config_dirs=[])
    log.setup(cfg.CONF, "heat")
    config.set_config_defaults()
    messaging.setup()
    create_database()
    service.EngineService(cfg.CONF.host, rpc.ENGINE_TOPIC).start()
    make_server("127.0.0.1", settings["port"], config.load_paste_app(), threaded=True).serve_forever()


if __name__ == "__main__":
    main()
