"""Calls the gRPC methods through the generated stubs, as any outside client would."""

import importlib
import pkgutil

import grpc
from google.protobuf import message_factory
from google.rpc import error_details_pb2
from grpc_status import rpc_status

import edmd.v1

_MODULES = [
    importlib.import_module(module.name)
    for module in pkgutil.iter_modules(edmd.v1.__path__, "edmd.v1.")
    if module.name.endswith("_pb2")
]
METHODS = {
    method.name: (module, method)
    for module in _MODULES
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


class Rpc:
    """`rpc.CorrectReadings(malo_id=...)` builds the request from the fields, and sends it."""

    def __init__(self, server, token=None):
        if server.url.startswith("grpc+tls"):
            trusted = (server.process.directory / "cert.pem").read_bytes()
            self.channel = grpc.secure_channel(server.grpc, grpc.ssl_channel_credentials(trusted))
        else:
            self.channel = grpc.insecure_channel(server.grpc)
        token = server.token if token is None else token
        self.metadata = [("authorization", f"Bearer {token}")] if token else []

    def __getattr__(self, name):
        module, method = METHODS[name]
        stubs = importlib.import_module(f"{module.__name__}_grpc")
        send = getattr(getattr(stubs, f"{method.containing_service.name}Stub")(self.channel), name)
        request_type = message_factory.GetMessageClass(method.input_type)
        return lambda timeout=None, **fields: send(
            request_type(**fields), timeout=timeout, metadata=self.metadata
        )


def reason_of(error):
    """The stable reason in a failed call's details."""
    info = error_details_pb2.ErrorInfo()
    assert any(detail.Unpack(info) for detail in rpc_status.from_call(error).details)
    return info.reason
