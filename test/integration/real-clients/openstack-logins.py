"""Logs in as the `openstack` command would, for each {cwd, env} on standard input, and prints where that led."""

import importlib
import json
import os
import sys
import warnings

from openstack.config import loader
from openstackclient import shell
from osc_lib.cli import client_config

warnings.simplefilter("ignore")
command = shell.OpenStackShell()


def log_in(cwd, env):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    # The search path is fixed on import, and the options take their defaults from the variables when they are built.
    importlib.reload(loader)
    importlib.reload(client_config)
    options, _ = command.build_option_parser("", "").parse_known_args([])
    config = client_config.OSC_Config(override_defaults={"interface": "public", "auth_type": "password"})
    cloud = config.get_one(cloud=options.cloud, argparse=options)
    session = cloud.get_session()
    bearer = session.get_auth_headers().get("Authorization", "")
    return {"login": session.get_project_id(), "compute": cloud.get_session_endpoint("compute"), "bearer": bearer}


def attempt(case):
    try:
        return log_in(**case)
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


json.dump([attempt(case) for case in json.load(sys.stdin)], sys.stdout)
