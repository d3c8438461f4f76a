"""Usage: create_databases.py NAME..."""

import sys

import pymysql

with pymysql.connect(host="127.0.0.1", user="root") as connection, connection.cursor() as cursor:
    for name in sys.argv[1:]:
        cursor.execute(f"CREATE DATABASE {name}")
