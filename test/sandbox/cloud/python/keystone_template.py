"""Builds the Keystone database that each start copies: users, roles and a catalog whose URLs are placeholders."""

import json
import sys
import uuid
from pathlib import Path

from keystone import server
from keystone.cmd.bootstrap import Bootstrapper
from keystone.common.provider_api import ProviderAPIs as apis
from keystone.common.sql import upgrades

from keystone_config import write_config


def bootstrap(accounts: dict) -> Bootstrapper:
    steps = Bootstrapper()
    steps.admin_username = accounts["admin"]["username"]
    steps.admin_password = accounts["admin"]["password"]
    steps.project_name = accounts["admin"]["projectName"]
    steps.admin_role_name = "admin"
    steps.region_id = accounts["region"]
    steps.bootstrap()
    return steps


def add_member(accounts: dict, member_role_id: str, reader_role_id: str) -> None:
    member, credential = accounts["member"], accounts["applicationCredential"]
    project_id = member["projectId"]
    common = {"domain_id": "default", "enabled": True}
    apis.resource_api.create_project(project_id, {"id": project_id, "name": member["projectName"], **common})
    user = apis.identity_api.create_user({"name": member["username"], "password": member["password"], **common})
    apis.assignment_api.add_role_to_user_and_project(user["id"], project_id, member_role_id)
    other_id = uuid.uuid4().hex
    apis.resource_api.create_project(other_id, {"id": other_id, "name": member["otherProjectName"], **common})
    apis.assignment_api.add_role_to_user_and_project(user["id"], other_id, member_role_id)
    # Keystone's API adds the implied role to a new credential. Magnum needs it to list clusters.
    roles = [{"id": member_role_id}, {"id": reader_role_id}]
    apis.application_credential_api.create_application_credential(
        {**credential, "name": "sandbox", "user_id": user["id"], "project_id": project_id, "roles": roles}
    )


def add_catalog(service_types: list[str], region: str) -> None:
    for service_type in service_types:
        service = {"id": uuid.uuid4().hex, "type": service_type, "name": service_type, "enabled": True}
        apis.catalog_api.create_service(service["id"], service)
        for interface in ("public", "internal"):
            endpoint = {
                "id": uuid.uuid4().hex,
                "service_id": service["id"],
                "interface": interface,
                "region_id": region,
                "url": service_type,
                "enabled": True,
            }
            apis.catalog_api.create_endpoint(endpoint["id"], endpoint)


def main() -> None:
    settings = json.loads(sys.argv[1])
    server.configure(config_files=[str(write_config(Path(settings["dir"])))])
    upgrades.offline_sync_database_to_version()
    accounts = settings["accounts"]
    bootstrapped = bootstrap(accounts)
    add_member(accounts, bootstrapped.member_role_id, bootstrapped.reader_role_id)
    add_catalog(settings["serviceTypes"], accounts["region"])


if __name__ == "__main__":
    main()
