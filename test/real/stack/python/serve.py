"""Usage: serve.py SERVICE HOST PORT

Runs an OpenStack service with the settings in ./SERVICE.conf. Its API and its daemons are threads of one process, so
that they can talk through oslo.messaging's in-memory transport in place of RabbitMQ.
"""

import sys


def placement():
    del sys.argv[1:]
    from placement.wsgi import api

    return api.application


def glance():
    from glance.wsgi import api

    return api.application


def neutron():
    from neutron.wsgi import api
    from sqlalchemy import orm

    # Without this, a list of ports fails if it is the first request.
    orm.configure_mappers()
    return api.application


def nova():
    # This import chooses native threads, so it has to come first.
    from nova.wsgi import osapi_compute
    from nova import context, service
    from nova.compute import rpcapi
    from nova.objects import host_mapping

    import nova_driver

    # Nova looks for drivers in nova.virt only.
    sys.modules["nova.virt.namespaces"] = nova_driver
    service.Service.create(binary="nova-conductor", topic="conductor").start()
    service.Service.create(binary="nova-compute", topic=rpcapi.RPC_TOPIC, topic_alt=rpcapi.RPC_TOPIC_ALT).start()
    host_mapping.discover_hosts(context.get_admin_context())
    service.Service.create(binary="nova-scheduler", topic="scheduler").start()
    return osapi_compute.application


def cinder():
    from cinder import monkey_patch

    monkey_patch.patch(backend="threading")
    from cinder.wsgi import api
    from cinder import service

    service.Service.create(binary="cinder-scheduler").start()
    service.Service.create(binary="cinder-volume", host="host@folders", service_name="folders", coordination=True).start()
    return api.application


def octavia():
    from octavia.api import app

    application = app.setup_app(argv=sys.argv)
    from octavia.controller.queue.v2 import consumer
    from oslo_config import cfg

    octavia.worker = consumer.ConsumerService(0, cfg.CONF)
    octavia.worker.run()
    return application


def main() -> None:
    name, host, port = sys.argv[1:]
    sys.argv[1:] = ["--config-file", f"{name}.conf"]
    application = {service.__name__: service for service in (placement, glance, neutron, nova, cinder, octavia)}[name]()
    from werkzeug.serving import make_server

    make_server(host, int(port), application, threaded=True).serve_forever()


if __name__ == "__main__":
    main()
