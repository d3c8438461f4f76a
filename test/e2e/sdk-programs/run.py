"""Runs `pulumi up` on a Python program through the Automation API, whose inline programs need no language host.

Usage: run.py PROGRAM STACK, in the folder of the stack.
"""

import runpy
import sys

from pulumi import automation

program, stack_name = sys.argv[1:]


def run_program():
    runpy.run_path(program)


workspace = automation.LocalWorkspace(work_dir=".", program=run_program)
automation.Stack.select(stack_name, workspace).up(on_output=print)
