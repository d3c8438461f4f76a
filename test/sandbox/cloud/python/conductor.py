"""Magnum's own handlers and status job, on a schedule that suits a sandbox."""

import contextlib
import functools
import logging
import threading
import time

import magnum.conf
from magnum import objects
from magnum.common import context, rpc_service
from magnum.conductor.handlers import cluster_conductor, nodegroup_conductor
from magnum.service.periodic import ClusterUpdateJob
from oslo_service.loopingcall import LoopingCallDone

# Long enough for a client to read the old state after its 202, as it would on a real cloud.
HANDLER_DELAY_SECONDS = 0.3
# Gathers a burst of changes into one pass, and leaves IN_PROGRESS visible for a moment.
SYNC_DELAY_SECONDS = 0.15
IN_PROGRESS = [f"{action}_IN_PROGRESS" for action in ("CREATE", "UPDATE", "DELETE", "ROLLBACK")]


def admin_context():
    return context.make_admin_context(all_tenants=True)


class Conductor:
    """Syncs statuses when something has changed, where Magnum polls. Its health poller never runs."""

    def __init__(self):
        # A sync in the middle of a handler could mark the cluster complete, and then never look again.
        self.lock = threading.Lock()
        # The uuids of clusters whose status a test has fixed.
        self.held: set[str] = set()
        self._changed = threading.Event()

    def start(self) -> None:
        handlers = [self._paced(cluster_conductor.Handler()), self._paced(nodegroup_conductor.Handler())]
        rpc_service.Service.create(magnum.conf.CONF.conductor.topic, "sandbox", handlers, "magnum-conductor").start()
        threading.Thread(target=self._sync_forever, daemon=True).start()

    def request_sync(self) -> None:
        self._changed.set()

    @contextlib.contextmanager
    def unlocked(self):
        """Lets other handlers and the status job run in the middle of a handler, as they may in Magnum."""
        self.lock.release()
        self.request_sync()
        try:
            yield
        finally:
            self.lock.acquire()

    def _paced(self, handler):
        for name in dir(handler):
            if name.startswith(("cluster_", "nodegroup_")):
                setattr(handler, name, functools.partial(self._handle, getattr(handler, name)))
        return handler

    def _handle(self, method, *args, **kwargs):
        time.sleep(HANDLER_DELAY_SECONDS)
        try:
            with self.lock:
                return method(*args, **kwargs)
        finally:
            self.request_sync()

    def _sync_forever(self) -> None:
        while self._changed.wait():
            time.sleep(SYNC_DELAY_SECONDS)
            self._changed.clear()
            with self.lock:
                admin = admin_context()
                for cluster in objects.Cluster.list(admin, filters={"status": IN_PROGRESS}):
                    if cluster.uuid not in self.held:
                        self._sync(admin, cluster)

    def _sync(self, admin, cluster) -> None:
        try:
            ClusterUpdateJob(admin, cluster).update_status()
        except LoopingCallDone:
            pass
        except Exception:
            logging.getLogger(__name__).exception("Could not sync cluster %s", cluster.name)
