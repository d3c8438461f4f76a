"""Keystone's configuration, with every file that it touches inside one directory."""

import sys
from pathlib import Path

from cryptography.fernet import Fernet


def write_config(directory: Path) -> Path:
    keys = directory / "keys"
    keys.mkdir(mode=0o700, parents=True, exist_ok=True)
    for index in ("0", "1"):
        (keys / index).write_bytes(Fernet.generate_key())
    config = directory / "keystone.conf"
    config.write_text(f"""
[DEFAULT]
use_stderr = true
[database]
connection = sqlite:///{directory / "keystone.db"}
sqlite_synchronous = false
[cache]
enabled = true
backend = dogpile.cache.memory
[auth]
methods = password,token,application_credential,openid
[openid]
remote_id_attribute = OIDC-iss
[identity]
password_hash_rounds = 4
[fernet_tokens]
key_repository = {keys}
[fernet_receipts]
key_repository = {keys}
[credential]
key_repository = {keys}
""")
    # Keystone parses the process's arguments as its own.
    del sys.argv[1:]
    return config
