"""Runs the real Magnum API and conductor in one process, joined by an in-memory message transport."""

import magnum.cmd  # noqa: F401  Patches the standard library for eventlet, so it must come first.

import json
import sys
from pathlib import Path

import eventlet.wsgi
from magnum.api import app
from magnum.common import clients, keystone, service
from magnum.db.sqlalchemy import models
from magnum.drivers.common.driver import Driver
from oslo_db.sqlalchemy import enginefacade

from capi_drivers import HelmDriver, VexxhostDriver
from conductor import Conductor
from heat_driver import HeatDriver, SimulatedHeatClient
from magnum_controls import Controls
from procedures import Backend, with_controls

HERE = Path(__file__).resolve().parent


def write_config(directory: Path, auth_url: str, admin: dict) -> Path:
    config = directory / "magnum.conf"
    config.write_text(f"""
[DEFAULT]
host = localhost
use_stderr = true
transport_url = fake://
[api]
api_paste_config = {HERE / "magnum-paste.ini"}
[database]
connection = sqlite:///{directory / "magnum.db"}
sqlite_synchronous = false
[cluster]
temp_cache_dir = {directory / "certificates"}
[oslo_concurrency]
lock_path = {directory}
[oslo_messaging_notifications]
driver = noop
[keystone_authtoken]
www_authenticate_uri = {auth_url}
auth_url = {auth_url}
auth_type = password
username = {admin["username"]}
password = {admin["password"]}
project_name = {admin["projectName"]}
user_domain_id = default
project_domain_id = default
service_token_roles_required = true
""")
    return config


def install_drivers(backend: Backend, conductor: Conductor) -> None:
    simulated = (HeatDriver(), VexxhostDriver(backend), HelmDriver(backend, conductor))
    drivers = {driver.name: driver for driver in simulated}
    Driver.get_driver = classmethod(lambda _cls, _server_type, _os, _coe, name=None: drivers[name or "heat"])
    heat = SimulatedHeatClient(backend)
    clients.OpenStackClients.heat = lambda _self: heat
    # Every database query would otherwise log in to Keystone to learn this.
    keystone.KeystoneClientV3.trustee_domain_id = "trustees"


def main() -> None:
    settings = json.loads(sys.argv[1])
    directory = Path(settings["dir"])
    (directory / "magnum.db").unlink(missing_ok=True)
    config = write_config(directory, settings["authUrl"], settings["admin"])
    service.prepare_service(["magnum", "--config-file", str(config)])
    models.Base.metadata.create_all(enginefacade.writer.get_engine())

    conductor = Conductor()
    install_drivers(Backend(settings["backendUrl"]), conductor)
    conductor.start()
    application = with_controls(app.load_app(), Controls(conductor, settings["projectId"]).by_name())
    eventlet.wsgi.server(eventlet.listen(("127.0.0.1", settings["port"]), reuse_port=False), application)


if __name__ == "__main__":
    main()
